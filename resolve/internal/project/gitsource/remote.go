package gitsource

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
)

// Remote is a repository that is read without being cloned.
type Remote struct {
	url     string
	repo    git.Repo
	fetched map[string]bool
}

// Open makes an empty repository in dir, which must be new and absolute, with url as its origin.
func Open(ctx context.Context, url, dir string) (*Remote, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	r := &Remote{url: url, fetched: map[string]bool{}, repo: git.Repo{Dir: dir, Env: []string{
		// In a git hook these name the user's own repository.
		"GIT_DIR=" + dir + "/.git", "GIT_WORK_TREE=" + dir, "GIT_INDEX_FILE=" + dir + "/.git/index",
		// A transfer that stalls must end, and a checkout must be the same whatever the user's settings.
		"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=600",
		"GIT_CONFIG_PARAMETERS=" + strings.TrimSpace(os.Getenv("GIT_CONFIG_PARAMETERS")+" 'core.autocrlf=false' 'core.eol=lf' 'gc.auto=0' 'maintenance.auto=false'"),
	}}}
	if err := r.repo.Do(ctx, "init", "-q"); err != nil {
		return nil, err
	}
	return r, r.repo.Do(ctx, "remote", "add", "--", "origin", url)
}

// errorf leaves out the URL's credentials, and its query, where some hosts take a token. Git's own words may hold both.
func (r *Remote) errorf(format string, args ...any) error {
	text := fault.Redact(fmt.Sprintf(format, args...))
	if _, query, _ := strings.Cut(r.url, "?"); query != "" {
		text = strings.ReplaceAll(text, "?"+query, "")
	}
	return errors.New(text)
}

// Pin is what a ref comes to.
type Pin struct {
	Commit string
	// Release is the version that a release tag names, such as 2.0.1 for v2.0.1.
	Release string
}

// Resolve finds the commit of a branch, a tag, a pull request or a commit's own name.
func (r *Remote) Resolve(ctx context.Context, ref string) (Pin, error) {
	names, args := candidates(ref), []string{"ls-remote", "origin"}
	for _, name := range names {
		args = append(args, name, name+"^{}")
	}
	listing, err := r.repo.Text(ctx, args...)
	if err != nil {
		return Pin{}, r.errorf("reading %s: %v", r.url, err)
	}
	commits := map[string]string{}
	for line := range strings.Lines(listing) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[strings.TrimSuffix(name, "^{}")] = commit // An annotated tag's commit comes after the tag itself.
	}
	for _, name := range names {
		if pin := (Pin{Commit: commits[name]}); pin.Commit != "" {
			if release := patterns().release.FindStringSubmatch(strings.TrimPrefix(name, "refs/tags/")); release != nil {
				pin.Release = release[1]
			}
			return pin, nil
		}
	}
	if patterns().commit.MatchString(ref) && (r.fetch(ctx, ref) == nil || r.fetchHistory(ctx) == nil) {
		if commit, err := r.repo.Commit(ctx, ref); err == nil {
			return Pin{Commit: commit}, nil
		}
	}
	return Pin{}, fault.Invalid("%w", r.errorf("%s has no branch, tag or commit %q", r.url, ref))
}

// fetch gets one commit and its folders, and none of its files.
func (r *Remote) fetch(ctx context.Context, commit string) (err error) {
	if !r.fetched[commit] {
		err = r.repo.Do(ctx, "fetch", "-q", "--no-tags", "--depth=1", "--filter=blob:none", "origin", commit)
		r.fetched[commit] = err == nil
	}
	return err
}

// fetchHistory gets every commit and nothing else, since a server will not complete a short name.
func (r *Remote) fetchHistory(ctx context.Context) error {
	args := []string{"fetch", "-q", "--tags", "--filter=tree:0", "origin"}
	if r.repo.IsShallow(ctx) {
		args = append(args, "--unshallow")
	}
	return r.repo.Do(ctx, args...)
}

// ReadFile fetches one file of a commit, and reports whether there is one.
func (r *Remote) ReadFile(ctx context.Context, commit, name string) ([]byte, bool, error) {
	if err := r.fetch(ctx, commit); err != nil {
		return nil, false, r.errorf("reading %s: %v", r.url, err)
	}
	listed, err := r.repo.Text(ctx, "ls-tree", commit, "--", name)
	if fields := strings.Fields(listed); err == nil && len(fields) > 2 && fields[1] == "blob" {
		content, err := r.repo.Bytes(ctx, "cat-file", "blob", fields[2])
		return content, true, err
	}
	return nil, false, err
}

// Version returns a release's own version, or else the version file's with the commit as its local part.
// It is empty if there is no such file.
func (r *Remote) Version(ctx context.Context, pin Pin, file string) (string, error) {
	if pin.Release != "" {
		return pin.Release, nil
	}
	content, _, err := r.ReadFile(ctx, pin.Commit, file)
	if version := Release(RefInPinFile(content)); version != "" {
		return version + "+" + pin.Commit[:7], err
	}
	return "", err
}
