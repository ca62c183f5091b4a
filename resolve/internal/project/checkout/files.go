package checkout

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/imgkey/imgkey/internal/git"
)

// Untracked returns those of the files on disk that git does not track.
func (c *Checkout) Untracked(ctx context.Context, files []string) ([]string, error) {
	top, err := c.Top(ctx)
	if err != nil {
		return nil, err
	}
	names, err := git.Repo{Dir: top}.List(ctx, "ls-files", "-z", "--recurse-submodules")
	tracked := map[string]bool{}
	for _, name := range names {
		tracked[filepath.Join(top, name)] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return tracked[file] }), err
}

// Uncommitted returns those of the files on disk that HEAD does not vouch for. It names each by the highest folder
// above it that has no committed file.
func (c *Checkout) Uncommitted(ctx context.Context, files []string) ([]string, error) {
	top, err := c.Top(ctx)
	if err != nil {
		return nil, err
	}
	vouched, err := vouchedPaths(ctx, git.Repo{Dir: top})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range files {
		name, _ := filepath.Rel(top, file) // Both are absolute.
		highest := ""
		for ; name != "." && name != ".."; name = path.Dir(name) {
			if !vouched[name] {
				highest = name
			}
		}
		if highest != "" {
			names = append(names, highest)
		}
	}
	return names, nil
}

// vouchedPaths returns the files that are as HEAD has them, and the folders above any tracked file.
func vouchedPaths(ctx context.Context, repo git.Repo) (map[string]bool, error) {
	tracked, err := repo.List(ctx, "ls-files", "-z", "--recurse-submodules")
	if err != nil {
		return nil, err
	}
	edited, err := repo.List(ctx, "diff", "-z", "--name-only", "--ignore-submodules=untracked", "HEAD", "--")
	if err != nil {
		return nil, err
	}
	vouched := map[string]bool{".": true}
	for _, name := range tracked {
		for ; !vouched[name]; name = path.Dir(name) {
			vouched[name] = true
		}
	}
	for _, name := range edited {
		delete(vouched, name)
	}
	return vouched, nil
}

// Files returns the project's root in a checkout of what is being read: the work tree itself, or else a clone of the
// revision, which it makes at a path that does not exist yet.
func (c *Checkout) Files(ctx context.Context, dir string) (string, error) {
	if c.Revision == "" {
		return c.Git.Dir, nil
	}
	top, err := c.Top(ctx)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	format := c.Git.Ask(ctx, "rev-parse", "--show-object-format")
	for _, args := range [][]string{
		{"init", "--quiet", "--object-format=" + format},
		{"-c", "protocol.version=2", "fetch", "--quiet", "--no-tags", "--depth=1", "--", top, c.Revision},
		{"checkout", "--quiet", "--detach", c.Revision},
	} {
		if err := git.Own(dir).Do(ctx, args...); err != nil {
			return "", fmt.Errorf("checking out %.12s: %w", c.Revision, err)
		}
	}
	below, err := filepath.Rel(top, c.Git.Dir)
	return filepath.Join(dir, below), err
}
