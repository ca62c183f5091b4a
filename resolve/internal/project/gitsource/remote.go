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

// fixedSettings make a checkout the same whatever the user's settings, and keep git from working in the background.
const fixedSettings = "'core.autocrlf=false' 'core.eol=lf' 'gc.auto=0' 'maintenance.auto=false'"

// Remote is a repository that is read without being cloned.
type Remote struct {
	url     string
	repo    git.Repo
	fetched map[string]bool // by commit
}

// Pin is what a ref resolves to.
type Pin struct {
	Commit string
	// Release is the version that a release tag names, such as 2.0.1 for v2.0.1.
	Release string
}

// Open makes an empty repository in dir, which must be new and absolute, with url as its origin.
func Open(ctx context.Context, url, dir string) (*Remote, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	repo := git.Own(dir)
	repo.Env = append(repo.Env, environment()...)
	if err := repo.Do(ctx, "init", "-q"); err != nil {
		return nil, err
	}
	if err := repo.Do(ctx, "remote", "add", "--", "origin", url); err != nil {
		return nil, err
	}
	return &Remote{url: url, repo: repo, fetched: map[string]bool{}}, nil
}

func environment() []string {
	return []string{
		// End a transfer that has stalled for ten minutes.
		"GIT_HTTP_LOW_SPEED_LIMIT=1",
		"GIT_HTTP_LOW_SPEED_TIME=600",
		"GIT_CONFIG_PARAMETERS=" + strings.TrimSpace(os.Getenv("GIT_CONFIG_PARAMETERS")+" "+fixedSettings),
	}
}

// errorf returns an error without the URL's credentials, and without its query, where some hosts take a token.
// Git's own messages may hold both.
func (r *Remote) errorf(format string, args ...any) error {
	text := fault.Redact(fmt.Sprintf(format, args...))
	if _, query, _ := strings.Cut(r.url, "?"); query != "" {
		text = strings.ReplaceAll(text, "?"+query, "")
	}
	return errors.New(text)
}

// Resolve finds the commit of a branch, a tag, a pull request or a commit ID, which may be abbreviated.
func (r *Remote) Resolve(ctx context.Context, ref string) (Pin, error) {
	names := fullNames(ref)
	commits, err := r.listRefs(ctx, names)
	if err != nil {
		return Pin{}, r.errorf("reading %s: %v", r.url, err)
	}
	for _, name := range names {
		if commit := commits[name]; commit != "" {
			return Pin{Commit: commit, Release: releaseOfTag(name)}, nil
		}
	}

	if commitPattern().MatchString(ref) {
		if commit, err := r.findCommit(ctx, ref); err == nil {
			return Pin{Commit: commit}, nil
		}
	}
	return Pin{}, fault.Invalid("%w", r.errorf("%s has no branch, tag or commit %q", r.url, ref))
}

// listRefs returns the commits, by name, of those of the refs that the remote has.
func (r *Remote) listRefs(ctx context.Context, names []string) (map[string]string, error) {
	const peeled = "^{}" // An annotated tag is listed again with this suffix, and then with its commit.
	args := []string{"ls-remote", "origin"}
	for _, name := range names {
		args = append(args, name, name+peeled)
	}
	listing, err := r.repo.Text(ctx, args...)
	if err != nil {
		return nil, err
	}

	commits := map[string]string{}
	for line := range strings.Lines(listing) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[strings.TrimSuffix(name, peeled)] = commit
	}
	return commits, nil
}

// findCommit returns the full ID of a commit.
func (r *Remote) findCommit(ctx context.Context, id string) (string, error) {
	if err := r.fetchCommit(ctx, id); err != nil {
		// A server does not expand an abbreviated ID.
		if err := r.fetchHistory(ctx); err != nil {
			return "", err
		}
	}
	return r.repo.Commit(ctx, id)
}

// fetchCommit fetches one commit and its trees, without any file's content.
func (r *Remote) fetchCommit(ctx context.Context, commit string) error {
	if r.fetched[commit] {
		return nil
	}
	err := r.repo.Do(ctx, "fetch", "-q", "--no-tags", "--depth=1", "--filter=blob:none", "origin", commit)
	if err != nil {
		return err
	}
	r.fetched[commit] = true
	return nil
}

// fetchHistory fetches every commit, without trees or files.
func (r *Remote) fetchHistory(ctx context.Context) error {
	args := []string{"fetch", "-q", "--tags", "--filter=tree:0", "origin"}
	if r.repo.IsShallow(ctx) {
		args = append(args, "--unshallow")
	}
	return r.repo.Do(ctx, args...)
}

// ReadFile fetches one file of a commit, and reports whether the commit has it.
func (r *Remote) ReadFile(ctx context.Context, commit, name string) (content []byte, found bool, err error) {
	if err := r.fetchCommit(ctx, commit); err != nil {
		return nil, false, r.errorf("reading %s: %v", r.url, err)
	}
	entry, err := r.repo.Text(ctx, "ls-tree", commit, "--", name)
	if err != nil {
		return nil, false, err
	}
	fields := strings.Fields(entry) // MODE TYPE OBJECT PATH
	if len(fields) < 3 || fields[1] != "blob" {
		return nil, false, nil
	}
	content, err = r.repo.Bytes(ctx, "cat-file", "blob", fields[2])
	if err != nil {
		return nil, false, err
	}
	return content, true, nil
}

// Version returns the version of a release. For any other commit it returns the one in the version file, with the
// commit as its local part, or "" if there is no such file.
func (r *Remote) Version(ctx context.Context, pin Pin, file string) (string, error) {
	if pin.Release != "" {
		return pin.Release, nil
	}
	content, _, err := r.ReadFile(ctx, pin.Commit, file)
	if err != nil {
		return "", err
	}
	version := Release(RefInPinFile(content))
	if version == "" {
		return "", nil
	}
	return version + "+" + pin.Commit[:7], nil
}
