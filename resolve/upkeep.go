package resolve

import (
	"context"
	"time"

	"github.com/imgkey/imgkey/resolve/internal/config"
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
	pruner := prune.Pruner{Site: r.site, Project: r.project, Scope: scope, Now: time.Now()}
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
	return pruner.Verify(ctx, repair)
}

// BuildCache returns the size of the engine's own BuildKit cache, or 0 if there is no engine. Given a size
// to keep, such as 20GB, it first trims the cache to that.
func (r *Resolver) BuildCache(ctx context.Context, keep string) (int64, error) {
	limit, err := config.Text{Value: keep}.Size("build-cache")
	docker, noEngine := r.site.Engine(ctx)
	if err != nil || noEngine != nil {
		return 0, err
	}
	if keep != "" {
		if err := docker.TrimBuildCache(ctx, limit); err != nil {
			return 0, err
		}
	}
	return docker.BuildCacheSize(ctx)
}
