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
		return "", fault.Invalid("a git-tree tag needs %s to be committed (%w): commit it, or use --key-mode content", p.show(folder), err)
	}
	return hash, nil
}

// TreeTag returns TreeHash, and the files by which the folder differs from the commit, less those that its script
// drops there. It is safe for concurrent use.
func (p *Project) TreeTag(ctx context.Context, t target.Target) (hash string, differing []string, err error) {
	if hash, err = p.TreeHash(ctx, t); err != nil || p.Revision != "" {
		return hash, nil, err
	}
	repo, script := git.Repo{Dir: t.Recipe.Folder}, t.Recipe.Script
	changed, err := repo.List(ctx, "diff", "-z", "--name-only", "--relative", "HEAD", "--")
	if err != nil {
		return "", nil, err
	}
	untracked, err := repo.List(ctx, "ls-files", "-z", "--others")
	return hash, slices.DeleteFunc(append(changed, untracked...), func(name string) bool {
		return script != nil && script.Drops(strings.TrimSuffix(name, "/")) && !slices.Contains(script.Overwrites, name)
	}), err
}

// TargetAt computes a target as a revision has it. It is safe for concurrent use.
func (p *Project) TargetAt(ctx context.Context, rev string, t target.Target) (target.Target, error) {
	at, closeIt, err := p.At(ctx, rev)
	if err != nil {
		return target.Target{}, err
	}
	defer closeIt()
	targets, err := at.Targets(ctx, t.ID())
	if err != nil {
		return target.Target{}, err
	}
	return targets[0], nil
}
