package flow

import (
	"context"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// lookUpsAtOnce keeps a large matrix from opening a connection for each cell.
const lookUpsAtOnce = 64

// run is one call of Resolve. Each target is resolved once, and a parent or a part only after a miss that needs it.
type run struct {
	Flow
	nodes   map[cache.Ref]func() (Outcome, error)
	slots   slots
	lookUps chan struct{}
}

// Resolve returns an outcome or an error for each target. One that fails does not stop the others.
func (f Flow) Resolve(ctx context.Context, targets []target.Target) ([]Outcome, []error) {
	r := &run{
		Flow:    f,
		nodes:   map[cache.Ref]func() (Outcome, error){},
		slots:   make(slots, max(1, f.Jobs)),
		lookUps: make(chan struct{}, lookUpsAtOnce),
	}
	for _, t := range target.Graph(targets) {
		r.nodes[t.Ref] = sync.OnceValues(func() (Outcome, error) { return r.resolve(ctx, t) })
	}
	return r.each(targets)
}

func (r *run) each(targets []target.Target) ([]Outcome, []error) {
	outcomes := make([]Outcome, len(targets))
	errs := make([]error, len(targets))
	var running sync.WaitGroup
	for i, t := range targets {
		running.Go(func() { outcomes[i], errs[i] = r.nodes[t.Ref]() })
	}
	running.Wait()
	return outcomes, errs
}

// isPartOfAnother reports whether a target is a part of another that this run resolves.
func (r *run) isPartOfAnother(t target.Target) bool { return t.Part != "" && r.nodes[t.Whole] != nil }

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
