package project

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// History reads the project as other commits have it.
type History struct {
	*dockerctx.History
	project *Project
	top     string
}

// History opens the project's repository. The caller closes it. It is safe for concurrent use.
func (p *Project) History(ctx context.Context) (*History, error) {
	top, err := p.Top(ctx)
	if err != nil {
		return nil, fault.Invalid("this needs a git repository, and %s is not in one (%w)", p.Root, err)
	}
	history, err := dockerctx.OpenHistory(ctx, top)
	if err != nil {
		return nil, err
	}
	return &History{History: history, project: p, top: top}, nil
}

// Project reads the project from a commit's tree, as a checkout of that commit would.
func (h *History) Project(ctx context.Context, commit string, tree *dockerctx.Commit) (*Project, error) {
	r := h.project.reading
	r.files = files{Root: r.Root, tree: tree, top: h.top, commit: commit}
	r.discovers = true
	p, err := load(r)
	if err != nil || p.adopted.found == nil || h.project.adopted.found != nil {
		return p, err
	}
	// Before a project described its images, it may have had a Dockerfile for something else, which gives no key.
	if targets, err := p.Targets(ctx); len(targets) == 0 && errors.Is(err, fault.ErrInvalid) {
		r.discovers = false
		return load(r)
	}
	return p, nil
}

// At returns the project as a revision has it, and the way to close that. It is safe for concurrent use.
func (p *Project) At(ctx context.Context, rev string) (_ *Project, closeIt func(), err error) {
	history, err := p.History(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			history.Close()
		}
	}()
	commit, err := p.Git.Commit(ctx, rev)
	if err != nil {
		return nil, nil, err
	}
	tree, err := history.Commit(commit)
	if err != nil {
		return nil, nil, err
	}
	at, err := history.Project(ctx, commit, tree)
	if err != nil {
		tree.Close()
		return nil, nil, err
	}
	return at, func() {
		tree.Close()
		history.Close()
	}, nil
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
