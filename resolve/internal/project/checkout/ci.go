package checkout

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
)

// InCI reports whether this is a CI job, whose files and variables come from its committed steps.
func InCI() bool {
	markers := []string{"CI", "GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"}
	return slices.ContainsFunc(markers, isOn)
}

func isOn(variable string) bool {
	return !slices.Contains([]string{"", "false", "0"}, strings.ToLower(os.Getenv(variable)))
}

func isPullRequest() bool {
	markers := []string{
		"BUILDKITE_PULL_REQUEST", "CI_MERGE_REQUEST_IID", "CHANGE_ID", "CIRCLE_PULL_REQUEST", "CIRCLE_PR_NUMBER",
	}
	return strings.HasPrefix(os.Getenv("GITHUB_EVENT_NAME"), "pull_request") || slices.ContainsFunc(markers, isOn)
}

// jobVariables are those in which each CI system names a job's branch and its commit.
var jobVariables = []struct{ branch, commit string }{
	{"GITHUB_REF_NAME", "GITHUB_SHA"},
	{"GITHUB_REF", "GITHUB_SHA"},
	{"CI_COMMIT_REF_NAME", "CI_COMMIT_SHA"},
	{"BUILDKITE_BRANCH", "BUILDKITE_COMMIT"},
	{"CIRCLE_BRANCH", "CIRCLE_SHA1"},
	{"BRANCH_NAME", "GIT_COMMIT"},
}

// branchInCI returns the branch that a job runs for, unless the job has checked out another commit than its own.
func branchInCI(commit string) string {
	if pullRequest := cmp.Or(os.Getenv("GITHUB_HEAD_REF"), os.Getenv("CHANGE_BRANCH")); pullRequest != "" {
		return pullRequest
	}
	for _, variables := range jobVariables {
		branch := os.Getenv(variables.branch)
		own := os.Getenv(variables.commit)
		if branch != "" && (own == "" || own == "HEAD" || own == commit) {
			return strings.TrimPrefix(branch, "refs/heads/")
		}
	}
	return ""
}

func defaultBranchInCI() string {
	var event struct {
		Repository struct {
			DefaultBranch string `json:"default_branch"`
		}
	}
	payload, _ := os.ReadFile(os.Getenv("GITHUB_EVENT_PATH")) // Outside GitHub Actions there is none.
	_ = json.Unmarshal(payload, &event)
	return cmp.Or(
		event.Repository.DefaultBranch,
		os.Getenv("CI_DEFAULT_BRANCH"),
		os.Getenv("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
	)
}
