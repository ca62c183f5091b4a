// Package checkout tells what git and the CI system say of a project's folder: whose it is, and which commit and branch
// it is on. It knows nothing of the config or of images.
package checkout

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Checkout asks each question once. It is safe for concurrent use.
type Checkout struct {
	Git git.Repo
	// Folder is the project's own, on disk.
	Folder string
	// Revision is the commit that the project is read from, or empty for the work tree.
	Revision string
	// MainBranches holds the patterns of the branches that count as the main line, if the default one is not all.
	MainBranches []string

	origin once[target.Origin]
	branch once[branch]
}

type once[T any] struct {
	once  sync.Once
	value T
}

func (o *once[T]) get(find func() T) T {
	o.once.Do(func() { o.value = find() })
	return o.value
}

// Origin says whose the project is, and which commit it is on.
func (c *Checkout) Origin(ctx context.Context) target.Origin {
	return c.origin.get(func() target.Origin {
		origin, err := c.findOrigin(ctx)
		if err != nil {
			return target.Origin{Owner: target.Unknown, Problem: err}
		}
		if origin.Repository == "" {
			host, _ := os.Hostname()
			origin.Home = hashing.Key(hashing.Text(host + " " + c.Folder)).Hex()[:16]
		}
		return origin
	})
}

func (c *Checkout) findOrigin(ctx context.Context) (target.Origin, error) {
	var origin target.Origin
	if !c.InGit() {
		origin.Folder = "."
		return origin, nil
	}
	top, err := c.Top(ctx)
	if err != nil {
		return origin, err
	}
	origin.Folder, err = filepath.Rel(top, c.Folder)
	if err != nil {
		return origin, err
	}
	origin.Commit = c.Revision
	if origin.Commit == "" {
		origin.Commit, err = c.Git.Lookup(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	}
	if origin.Commit == "" {
		return origin, err
	}
	origin.Repository, err = c.repository(ctx)
	return origin, err
}

// Top returns the root of the repository's work tree.
func (c *Checkout) Top(ctx context.Context) (string, error) {
	return c.Git.Text(ctx, "rev-parse", "--show-toplevel")
}

// InGit looks for itself, since git says "not a repository" of one that is damaged too.
func (c *Checkout) InGit() bool {
	for dir := c.Git.Dir; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
		if dir == filepath.Dir(dir) {
			return os.Getenv("GIT_DIR") != ""
		}
	}
}

// repository spells a URL as https://HOST/PATH. With no such remote, the first commit stands for the repository.
func (c *Checkout) repository(ctx context.Context) (string, error) {
	url, err := c.Git.Lookup(ctx, "config", "remote.origin.url")
	if spelled := SpellRepository(url); spelled != "" || err != nil {
		return spelled, err
	}
	first, err := c.Git.Text(ctx, "rev-list", "--max-parents=0", "--first-parent", "HEAD")
	return "git:" + first, err
}

// SpellRepository returns the one spelling of a remote's URL, with no credentials, or nothing for a path.
func SpellRepository(url string) string {
	const (
		withScheme = `(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/`
		likeSCP    = `[^/@]+@([^/:]+):/?`
	)
	parts := regexp.MustCompile(`^(?:` + withScheme + `|` + likeSCP + `)(.+?)(?:\.git)?/?$`).FindStringSubmatch(url)
	if parts == nil {
		return ""
	}
	return strings.ToLower("https://" + parts[1] + parts[2] + "/" + parts[3])
}

// LocalOwner tells this project from the others on this machine, outside git too.
func (c *Checkout) LocalOwner(ctx context.Context) string {
	if origin := c.Origin(ctx); origin.Repository != "" {
		return origin.String()
	}
	return c.Folder
}

// Nickname is the name of the project's folder, made fit for a part of an image's name.
func (c *Checkout) Nickname() string {
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(c.Folder)), -1)
	return cmp.Or(strings.Join(words, "-"), "project")
}
