package project

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Origin is where a checkout comes from. Its fields are empty outside git.
type Origin struct {
	Repository string // one spelling for all clones, with no credentials
	Commit     string
	Branch     string
	Mainline   bool // neither a pull request nor a side branch
}

type lazy[T any] struct {
	once  sync.Once
	value T
}

// Origin asks git and the CI system. It is safe for concurrent use.
func (p *Project) Origin(ctx context.Context) Origin {
	p.origin.once.Do(func() {
		o := &p.origin.value
		o.Commit = cmp.Or(p.Revision, p.Git.Ask(ctx, "rev-parse", "--verify", "HEAD"))
		if o.Mainline = true; o.Commit == "" {
			return
		}
		o.Repository = p.repository(ctx)
		defaults := p.defaultBranches(ctx)
		// CI checks out a detached head, or as the nightly recipe does, a branch that only records the run.
		o.Branch = cmp.Or(os.Getenv("GITHUB_HEAD_REF"), os.Getenv("GITHUB_REF_NAME"), strings.TrimPrefix(os.Getenv("GITHUB_REF"), "refs/heads/"), os.Getenv("CI_COMMIT_REF_NAME"))
		if o.Branch == "" && p.Revision == "" {
			o.Branch = p.Git.Ask(ctx, "symbolic-ref", "--short", "HEAD")
		}
		for _, branch := range defaults {
			if o.Branch == "" && p.Git.Ask(ctx, "for-each-ref", "--points-at", o.Commit, "refs/heads/"+branch, "refs/remotes/origin/"+branch) != "" {
				o.Branch = branch
			}
		}
		o.Branch = cmp.Or(o.Branch, "detached")
		pullRequest := strings.HasPrefix(os.Getenv("GITHUB_EVENT_NAME"), "pull_request") || os.Getenv("CI_MERGE_REQUEST_IID") != ""
		o.Mainline = !pullRequest && slices.Contains(defaults, o.Branch)
	})
	return p.origin.value
}

// repository spells a URL as https://HOST/PATH. With no such remote, the first commit stands for the repository.
func (p *Project) repository(ctx context.Context) string {
	remote := regexp.MustCompile(`^(?:(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/|[^/@]+@([^/:]+):/?)(.+?)(?:\.git)?/?$`)
	if parts := remote.FindStringSubmatch(p.Git.Ask(ctx, "config", "remote.origin.url")); parts != nil {
		return strings.ToLower("https://" + parts[1] + parts[2] + "/" + parts[3])
	}
	return "git:" + p.Git.Ask(ctx, "rev-list", "--max-parents=0", "--first-parent", "HEAD")
}

func (p *Project) defaultBranches(ctx context.Context) []string {
	var event struct {
		Repository struct {
			DefaultBranch string `json:"default_branch"`
		}
	}
	payload, _ := os.ReadFile(os.Getenv("GITHUB_EVENT_PATH")) // Outside GitHub Actions there is none.
	_ = json.Unmarshal(payload, &event)
	remote := strings.TrimPrefix(p.Git.Ask(ctx, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"), "origin/")
	if branch := cmp.Or(event.Repository.DefaultBranch, os.Getenv("CI_DEFAULT_BRANCH"), remote); branch != "" {
		return []string{branch}
	}
	return []string{"main", "master"}
}
