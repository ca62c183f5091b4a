package project

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
)

// Folder returns an image's context on disk.
func (p *Project) Folder(image *Image) string { return filepath.Join(p.top, image.folder) }

// TreeHash returns git's hash of an image's folder in the commit, which is the tag of the tree-hash step.
// It is safe for concurrent use.
func (p *Project) TreeHash(ctx context.Context, image *Image) (string, error) {
	if commit, ok := p.tree.(*dockerctx.Commit); ok {
		return commit.TreeID(image.folder)
	}
	hash, err := git.Repo{Dir: p.Folder(image)}.Text(ctx, "rev-parse", "--verify", "HEAD:./")
	if err != nil {
		return "", fault.Invalid("a git-tree tag needs %s to be committed (%w): commit it, or use --key-mode content", p.show(image.folder), err)
	}
	return hash, nil
}

// Uncommitted returns the files by which an image's folder differs from the commit, less those that its script
// drops there. It is safe for concurrent use.
func (p *Project) Uncommitted(ctx context.Context, image *Image) ([]string, error) {
	if p.Revision != "" {
		return nil, nil
	}
	repo := git.Repo{Dir: p.Folder(image)}
	changed, err := repo.List(ctx, "diff", "-z", "--name-only", "--relative", "HEAD", "--")
	if err != nil {
		return nil, err
	}
	untracked, err := repo.List(ctx, "ls-files", "-z", "--others")
	var differing []string
	for _, name := range append(changed, untracked...) {
		if image.Script == nil || !image.Script.Drops(strings.TrimSuffix(name, "/")) || slices.Contains(image.Script.Overwrites, name) {
			differing = append(differing, name)
		}
	}
	return differing, err
}

// ImageAt computes an image as a revision has it. It is safe for concurrent use.
func (p *Project) ImageAt(ctx context.Context, rev string, image *Image) (*Image, error) {
	at, closeIt, err := p.At(ctx, rev)
	if err != nil {
		return nil, err
	}
	defer closeIt()
	images, err := at.Images(ctx, image.ID())
	if err != nil {
		return nil, err
	}
	return images[0], nil
}

// FromCommit reports whether the commit alone determines an image's key: no flag, environment or edit has a part.
// It is safe for concurrent use.
func (p *Project) FromCommit(ctx context.Context, image *Image) bool {
	if p.Flags.reachKey() || len(image.spec.Env) > 0 {
		return false
	}
	if p.Revision != "" {
		return true
	}
	committed, err := p.ImageAt(ctx, "HEAD", image)
	return err == nil && committed.Key == image.Key
}
