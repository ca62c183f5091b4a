package resolve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/prune"
)

type (
	// Scope says where List, PlanPrune and Verify look.
	Scope = prune.Scope
	// Rules say what a prune keeps.
	Rules = prune.Rules
	// Item is something that imgkey has stored.
	Item = prune.Item
	// PrunePlan is what a prune would delete. Its Apply method does.
	PrunePlan = prune.Plan
	// Finding is the state of one stored image.
	Finding = prune.Finding
)

func (r *Resolver) pruner(scope Scope) (prune.Pruner, error) {
	pruner := prune.Pruner{
		Scope:    scope,
		Dir:      r.machine.Dir,
		Index:    r.machine.Index,
		Store:    r.machine.Layout,
		Engine:   r.machine.Connect,
		Registry: r.registry,
		Project:  r.project,
		Log:      r.log,
		Now:      time.Now(),
	}
	if scope.Remote {
		return pruner, r.needRegistry("--remote")
	}
	return pruner, nil
}

// List returns the images on this machine, or in the registry.
func (r *Resolver) List(ctx context.Context, scope Scope) ([]Item, error) {
	pruner, err := r.pruner(scope)
	if err != nil {
		return nil, err
	}
	return pruner.List(ctx)
}

// PlanPrune decides what stays and what goes. It deletes nothing.
func (r *Resolver) PlanPrune(ctx context.Context, scope Scope, rules Rules) (*PrunePlan, error) {
	pruner, err := r.pruner(scope)
	if err != nil {
		return nil, err
	}
	return pruner.Plan(ctx, rules)
}

// Verify checks that the stored images are whole, and are their keys'. With repair it drops those that are not.
func (r *Resolver) Verify(ctx context.Context, scope Scope, repair bool) ([]Finding, error) {
	pruner, err := r.pruner(scope)
	if err != nil {
		return nil, err
	}
	findings, err := pruner.Verify(ctx, repair)
	if err == nil && r.project.Configured() {
		err = r.findStranded(ctx, scope, findings)
	}
	return findings, err
}

// findStranded marks this checkout's images that are built on a parent which has since been replaced.
func (r *Resolver) findStranded(ctx context.Context, scope Scope, findings []Finding) error {
	children, err := r.project.Children(ctx)
	if err != nil {
		r.log.Warnf("cannot tell this checkout's images, so their parents are not checked: %v", err)
	}
	source := flow.Source(r.machine)
	if scope.Remote {
		source = r.registryNamed(r.project.Registry)
	}
	for _, child := range children {
		i := slices.IndexFunc(findings, func(f Finding) bool { return f.Ref == child.Ref.String() && f.Problem == "" })
		if i < 0 {
			continue
		}
		parent, err := flow.ReplacedParent(ctx, []flow.Source{source}, child)
		if err != nil {
			return err
		}
		if parent != "" {
			findings[i].Problem = fmt.Sprintf("its parent %s has been replaced since: "+
				"build it again with `imgkey resolve --force %s`", parent, child.ID())
		}
	}
	return nil
}

// BuildCache returns the size of the engine's own BuildKit cache, or 0 if there is no engine. Given a size
// to keep, such as 20GB, it first trims the cache to that.
func (r *Resolver) BuildCache(ctx context.Context, keep string) (int64, error) {
	limit, err := config.Text{Value: keep}.Size("build-cache")
	if err != nil {
		return 0, err
	}
	docker, err := r.machine.Connect(ctx)
	if err != nil {
		return 0, nil //nolint:nilerr // With no engine there is no such cache.
	}
	if keep != "" {
		if err := docker.TrimBuildCache(ctx, limit); err != nil {
			return 0, err
		}
	}
	return docker.BuildCacheSize(ctx)
}
