package project

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

type lazy[T any] struct {
	once  sync.Once
	value T
}

// Origin asks git and the CI system. It is safe for concurrent use.
func (p *Project) Origin(ctx context.Context) target.Origin {
	p.origin.once.Do(func() {
		var err error
		if p.origin.value, err = p.findOrigin(ctx); err != nil {
			p.origin.value = target.Origin{Owner: target.Unknown, Problem: err}
		}
	})
	return p.origin.value
}

// LocalOwner tells this project from the others on this machine, outside git too. It is safe for concurrent use.
func (p *Project) LocalOwner(ctx context.Context) string {
	if origin := p.Origin(ctx); origin.Repository != "" {
		return origin.String()
	}
	return p.ownFolder()
}

// Nickname is the name of the project's folder, made fit for a part of an image's name.
func (p *Project) Nickname() string {
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(p.ownFolder())), -1)
	return cmp.Or(strings.Join(words, "-"), "project")
}

// inGit looks for itself, since git says "not a repository" of one that is damaged too.
func (p *Project) inGit() bool {
	for dir := p.Root; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		} else if dir == filepath.Dir(dir) {
			return os.Getenv("GIT_DIR") != ""
		}
	}
}

func (p *Project) findOrigin(ctx context.Context) (o target.Origin, err error) {
	if !p.inGit() {
		return target.Origin{Owner: target.Owner{Folder: "."}, Mainline: !isPullRequest()}, nil
	}
	top, err := p.Git.Text(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return o, err
	}
	if o.Folder, err = filepath.Rel(top, p.ownFolder()); err != nil {
		return o, err
	}
	o.Commit = p.Revision
	if o.Commit == "" {
		o.Commit, err = p.Git.Lookup(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	}
	if o.Commit == "" {
		return o, err
	}
	if o.Repository, err = p.repository(ctx); err != nil {
		return o, err
	}
	defaults := p.defaultBranches(ctx)
	o.Branch = p.branch(ctx, o.Commit, defaults)
	o.Mainline = !isPullRequest() && slices.Contains(defaults, o.Branch)
	return o, nil
}

// ownFolder is the project's root, or the context of an image that flags describe, since one root may have several.
func (p *Project) ownFolder() string {
	if files := p.Flags.theirFiles(); len(files) > 0 {
		return filepath.Dir(p.local(files[0]))
	}
	folder := p.OnDisk(p.defaultContext())
	if p.Flags.Context == "" && p.Flags.Script != "" {
		folder = filepath.Dir(p.local(p.Flags.Script))
	}
	if folder == p.OnDisk(DefaultContext) {
		return p.Root
	}
	return folder
}

// repository spells a URL as https://HOST/PATH. With no such remote, the first commit stands for the repository.
func (p *Project) repository(ctx context.Context) (string, error) {
	url, err := p.Git.Lookup(ctx, "config", "remote.origin.url")
	if spelled := SpellRepository(url); spelled != "" || err != nil {
		return spelled, err
	}
	first, err := p.Git.Text(ctx, "rev-list", "--max-parents=0", "--first-parent", "HEAD")
	return "git:" + first, err
}

// SpellRepository returns the one spelling of a remote's URL, with no credentials, or nothing for a path.
func SpellRepository(url string) string {
	remote := regexp.MustCompile(`^(?:(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/|[^/@]+@([^/:]+):/?)(.+?)(?:\.git)?/?$`)
	if parts := remote.FindStringSubmatch(url); parts != nil {
		return strings.ToLower("https://" + parts[1] + parts[2] + "/" + parts[3])
	}
	return ""
}

// branch believes CI first, which checks out a detached head.
func (p *Project) branch(ctx context.Context, commit string, defaults []string) string {
	if named := branchInCI(commit); named != "" {
		return named
	}
	if p.Revision == "" {
		if checkedOut := p.Git.Ask(ctx, "symbolic-ref", "--short", "HEAD"); checkedOut != "" {
			return checkedOut
		}
	}
	for _, branch := range defaults {
		if p.Git.Ask(ctx, "for-each-ref", "--points-at", commit, "refs/heads/"+branch, "refs/remotes/origin/"+branch) != "" {
			return branch
		}
	}
	return "detached"
}

// branchInCI returns the branch that a job runs for, unless the job has checked out another commit than its own.
func branchInCI(commit string) string {
	if pullRequest := cmp.Or(os.Getenv("GITHUB_HEAD_REF"), os.Getenv("CHANGE_BRANCH")); pullRequest != "" {
		return pullRequest
	}
	for _, names := range [][2]string{
		{"GITHUB_REF_NAME", "GITHUB_SHA"}, {"GITHUB_REF", "GITHUB_SHA"}, {"CI_COMMIT_REF_NAME", "CI_COMMIT_SHA"},
		{"BUILDKITE_BRANCH", "BUILDKITE_COMMIT"}, {"CIRCLE_BRANCH", "CIRCLE_SHA1"}, {"BRANCH_NAME", "GIT_COMMIT"},
	} {
		if branch, own := os.Getenv(names[0]), os.Getenv(names[1]); branch != "" && (own == "" || own == "HEAD" || own == commit) {
			return strings.TrimPrefix(branch, "refs/heads/")
		}
	}
	return ""
}

func isPullRequest() bool {
	buildkite := os.Getenv("BUILDKITE_PULL_REQUEST")
	return strings.HasPrefix(os.Getenv("GITHUB_EVENT_NAME"), "pull_request") || buildkite != "" && buildkite != "false" ||
		cmp.Or(os.Getenv("CI_MERGE_REQUEST_IID"), os.Getenv("CHANGE_ID"), os.Getenv("CIRCLE_PULL_REQUEST"), os.Getenv("CIRCLE_PR_NUMBER")) != ""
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
	if branch := cmp.Or(event.Repository.DefaultBranch, os.Getenv("CI_DEFAULT_BRANCH"), os.Getenv("BUILDKITE_PIPELINE_DEFAULT_BRANCH"), remote); branch != "" {
		return []string{branch}
	}
	return []string{"main", "master"}
}
