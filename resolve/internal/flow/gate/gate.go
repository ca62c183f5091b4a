// Package gate lets one process of the fleet work on a key: by a file lock on this machine, and then by a lease in
// the registry. It knows nothing of what the work is.
package gate

import (
	"cmp"
	"context"
	"time"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Gate implements flow.Gate.
type Gate struct {
	Dir       cachedir.Dir
	Registry  *registry.Client // nil if there is none to ask
	Publishes bool             // what is done here goes to the registry, so others should wait for it
	Watches   bool             // a caller that publishes nothing waits for another machine that is building
	Timeout   time.Duration    // of a lease
	Patience  time.Time        // until when it also waits for a builder that has not begun
	Log       *ui.Log
}

// Enter implements flow.Gate.
func (g Gate) Enter(ctx context.Context, t target.Target, turn flow.Turn) (leave func(), err error) {
	switch {
	case g.Registry == nil || turn.Purpose == flow.Add:
		return g.lock(ctx, t, turn)
	case g.Publishes && turn.Purpose != flow.Watch:
		return g.take(ctx, t, turn)
	case g.Watches && turn.Done != nil:
		return g.watch(ctx, t, turn)
	case turn.Purpose == flow.Watch:
		return func() {}, nil
	default:
		return g.lock(ctx, t, turn)
	}
}

// Lock keeps the other processes of this machine, prune among them, away from a key.
func (g Gate) Lock(ctx context.Context, t target.Target) (unlock func(), err error) {
	return g.lock(ctx, t, flow.Turn{})
}

func (g Gate) lock(ctx context.Context, t target.Target, turn flow.Turn) (unlock func(), err error) {
	path := g.Dir.KeyLock(t.Work())
	if turn.Purpose == flow.Improve {
		unlock, free := scratch.TryLock(path)
		if !free {
			return nil, lease.ErrBusy
		}
		return unlock, nil
	}
	return scratch.Lock(ctx, path, func() {
		if turn.Waiting != nil {
			turn.Waiting()
		}
		g.Log.Infof("%s: waiting for another job on this machine that is working on the same key", t)
	})
}

// take holds the lock, and then the lease.
func (g Gate) take(ctx context.Context, t target.Target, turn flow.Turn) (leave func(), err error) {
	unlock, err := g.lock(ctx, t, turn)
	if err != nil {
		return nil, err
	}
	held := g.lease(t)
	leave = func() {
		held.Release(ctx)
		unlock()
	}
	done := turn.Done
	if done == nil {
		done = func(context.Context) (bool, error) { return false, nil }
	}
	_, err = held.Await(ctx, lease.Turn{
		Take:      true,
		Yield:     turn.Purpose == flow.Improve,
		Published: done,
		Waiting:   turn.Waiting,
	})
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// watch waits for the lease's holder before it takes the lock, which that holder may need.
func (g Gate) watch(ctx context.Context, t target.Target, turn flow.Turn) (leave func(), err error) {
	done, err := g.lease(t).Await(ctx, lease.Turn{
		Patience:  time.Until(g.Patience),
		Published: turn.Done,
		Waiting:   turn.Waiting,
	})
	if done || err != nil {
		return func() {}, err
	}
	return g.lock(ctx, t, turn)
}

func (g Gate) lease(t target.Target) *lease.Lease {
	options := lease.Options{
		Registry: g.Registry,
		Repo:     t.Ref.Repo,
		Key:      t.Work(),
		Timeout:  cmp.Or(g.Timeout, lease.DefaultTimeout),
		Log:      g.Log,
	}
	if t.Part != "" {
		options.Whole = t.Key
	}
	return lease.New(options)
}
