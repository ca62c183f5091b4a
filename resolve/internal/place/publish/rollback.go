package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Restoration is one image that a rollback has put back, or found right as it is.
type Restoration struct {
	Target target.Target
	Found  flow.Found
}

// Rollback puts back what the last refresh of a target replaced. Then it takes all that was built on the refreshed
// image back to an earlier build, or withdraws it if there is none. others are the project's other targets.
//
// A second run finds the target restored, and finishes what a killed one began with the rest.
func (p Publisher) Rollback(ctx context.Context, t target.Target, others []target.Target) ([]Restoration, error) {
	root, restored, err := p.rollBackOne(ctx, t)
	if err != nil {
		return nil, err
	}
	r := &descendants{Publisher: p, restored: map[cache.Ref]restoredImage{t.Ref: restored}}
	rest, err := r.rollBack(ctx, t, others)
	return append([]Restoration{root}, rest...), err
}

func (p Publisher) rollBackOne(ctx context.Context, t target.Target) (Restoration, restoredImage, error) {
	if _, err := p.Registry.Head(ctx, t.Ref); err != nil {
		return Restoration{}, restoredImage{}, err
	}
	leave, err := p.Gate.Enter(ctx, t, flow.Turn{Purpose: flow.Work})
	if err != nil {
		return Restoration{}, restoredImage{}, err
	}
	defer leave()

	found, image, err := p.restoreLast(ctx, t)
	if err != nil {
		return Restoration{}, restoredImage{}, err
	}
	restored, err := p.describeRestored(ctx, t.Ref, image)
	return Restoration{Target: t, Found: found}, restored, err
}

// restoreLast also returns the image that the key then has.
func (p Publisher) restoreLast(ctx context.Context, t target.Target) (flow.Found, *cache.Image, error) {
	repo := p.repo(t.Ref.Repo)
	current, err := p.Registry.Get(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, nil, err
	}
	history, err := repo.History(ctx, current.Digest())
	if err != nil {
		return flow.Found{}, nil, err
	}
	if !history.Restored.IsZero() {
		p.Log.Infof("%s: it was rolled back %s ago, and has not been refreshed since", t, ui.Age(history.Restored))
		return flow.Found{Ref: t.Ref, Digest: current.Digest().String()}, current, nil
	}

	earlier, err := repo.BeforeRefresh(ctx, current)
	switch {
	case errors.Is(err, published.ErrNotRefreshed):
		return flow.Found{}, nil, fmt.Errorf("%s has not been refreshed, so there is nothing to go back to", t.Ref)
	case errors.Is(err, cache.ErrNotFound):
		return flow.Found{}, nil, fmt.Errorf("the image that %s had before has been pruned: "+
			"a longer `keep-replaced` keeps the next one", t.Ref)
	case err != nil:
		return flow.Found{}, nil, err
	}
	found, err := p.restore(ctx, t, current, earlier)
	return found, earlier, err
}

// restore moves a key's tags back to an earlier build. The caller holds the key's gate.
func (p Publisher) restore(ctx context.Context, t target.Target, current, earlier *cache.Image) (flow.Found, error) {
	if err := t.Admit(earlier.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	found, err := p.move(ctx, t.Ref, published.Move{From: current, To: earlier, Why: published.Rollback})
	if err == nil {
		p.Log.Infof("%s: back to the image that was built %s ago", t, ui.Age(earlier.Meta().BuildTime()))
	}
	return found, err
}
