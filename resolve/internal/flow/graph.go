package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// lookUpsAtOnce keeps a large matrix from opening a connection for each cell.
const lookUpsAtOnce = 64

// run is one call of Resolve. Each target is resolved once, and a parent only when a child has missed.
type run struct {
	Flow
	nodes   map[cache.Ref]func() (Outcome, error)
	slots   slots
	lookUps chan struct{}
}

// Resolve returns an outcome or an error for each target. One that fails does not stop the others.
func (f Flow) Resolve(ctx context.Context, targets []target.Target) ([]Outcome, []error) {
	r := &run{Flow: f, nodes: map[cache.Ref]func() (Outcome, error){}, slots: make(slots, max(1, f.Jobs)), lookUps: make(chan struct{}, lookUpsAtOnce)}
	for _, t := range target.WithAncestors(targets) {
		r.nodes[t.Ref] = sync.OnceValues(func() (Outcome, error) { return r.resolve(ctx, t) })
	}
	return r.each(targets)
}

func (r *run) each(targets []target.Target) ([]Outcome, []error) {
	outcomes, errs := make([]Outcome, len(targets)), make([]error, len(targets))
	var running sync.WaitGroup
	for i, t := range targets {
		running.Go(func() { outcomes[i], errs[i] = r.nodes[t.Ref]() })
	}
	running.Wait()
	return outcomes, errs
}

func (r *run) parents(ctx context.Context, t target.Target) ([]Outcome, error) {
	outcomes, errs := r.each(t.Parents)
	for i, err := range errs {
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("its parent %s: %w", t.Parents[i].ID(), err))
		}
	}
	return outcomes, nil
}

// openParents takes each parent from where it was found.
func (r *run) openParents(ctx context.Context, t target.Target) (images []artifact.Artifact, err error) {
	outcomes, err := r.parents(ctx, t)
	for i, outcome := range outcomes {
		image, err := outcome.place.Get(ctx, t.Parents[i])
		if errors.Is(err, cache.ErrNotFound) {
			return images, fmt.Errorf("its parent %s was removed meanwhile: run again", t.Parents[i].ID())
		} else if err != nil {
			return images, err
		}
		images = append(images, image)
	}
	return images, err
}

// slots has room for each build that may run.
type slots chan struct{}

// ticket is one target's claim on a slot. Both of its methods may be called twice.
type ticket struct {
	slots slots
	held  bool
}

func (s slots) ticket() *ticket { return &ticket{slots: s} }

func (t *ticket) take(ctx context.Context) error {
	if t.held {
		return nil
	}
	select {
	case t.slots <- struct{}{}:
		t.held = true
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *ticket) release() {
	if t.held {
		t.held = false
		<-t.slots
	}
}
