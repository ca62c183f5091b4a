package project

import (
	"context"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// TreeHash returns git's hash of a target's folder in the commit, which is the tag of the tree-hash step.
// It is safe for concurrent use.
func (p *Project) TreeHash(ctx context.Context, t target.Target) (string, error) {
	folder := p.inTree(t.Recipe.Folder)
	if commit, ok := p.tree.(*dockerctx.Commit); ok {
		return commit.TreeID(folder)
	}
	hash, err := git.Repo{Dir: t.Recipe.Folder}.Text(ctx, "rev-parse", "--verify", "HEAD:./")
	if err != nil {
		return "", fault.Invalid("a git-tree tag needs %s to be committed (%w): commit it, or use --key-mode content",
			p.Show(folder), err)
	}
	return hash, nil
}

// TreeTag returns TreeHash, and the files by which the folder differs from the commit, less those that its script
// writes there. It is safe for concurrent use.
func (p *Project) TreeTag(ctx context.Context, t target.Target) (hash string, differing []string, err error) {
	hash, err = p.TreeHash(ctx, t)
	if err != nil || p.Revision != "" {
		return hash, nil, err
	}
	repo := git.Repo{Dir: t.Recipe.Folder}
	changed, err := repo.List(ctx, "diff", "-z", "--name-only", "--relative", "HEAD", "--")
	if err != nil {
		return "", nil, err
	}
	untracked, err := repo.List(ctx, "ls-files", "-z", "--others")
	if err != nil {
		return "", nil, err
	}
	script := t.Recipe.Script
	return hash, slices.DeleteFunc(append(changed, untracked...), func(name string) bool {
		return script != nil && script.Drops(strings.TrimSuffix(name, "/")) && !slices.Contains(script.Overwrites, name)
	}), nil
}
