package project

import (
	"context"
	"slices"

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

// MainlineHasOtherKey reports whether the main line is known to have the same tree hash as a target, and another key.
// It is safe for concurrent use.
func (p *Project) MainlineHasOtherKey(ctx context.Context, t target.Target) bool {
	tip := p.MainlineTip(ctx)
	if tip == "" {
		return false
	}
	mainline, closeIt, err := p.At(ctx, tip)
	if err != nil {
		return false
	}
	defer closeIt()
	targets, err := mainline.Targets(ctx, t.ID())
	if err != nil || targets[0].Key == t.Key {
		return false
	}
	ours, _ := p.TreeHash(ctx, t) // The caller has had it.
	theirs, err := mainline.TreeHash(ctx, targets[0])
	return err == nil && theirs == ours
}

// EditedInFolder returns the files by which a target's folder differs from the commit, less those that its script has
// left there. It is safe for concurrent use.
func (p *Project) EditedInFolder(ctx context.Context, t target.Target) ([]string, error) {
	if p.Revision != "" {
		return nil, nil
	}
	repo := git.Repo{Dir: t.Recipe.Folder}
	changed, err := repo.List(ctx, "diff", "-z", "--name-only", "--relative", "HEAD", "--")
	if err != nil {
		return nil, err
	}
	untracked, err := repo.List(ctx, "ls-files", "-z", "--others")
	if err != nil {
		return nil, err
	}
	script := t.Recipe.Script
	return slices.DeleteFunc(append(changed, untracked...), func(name string) bool {
		return script != nil && slices.Contains(script.Leavings, name)
	}), nil
}
