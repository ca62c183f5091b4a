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
	Publishes bool             // what is built here goes to the registry, so others should wait for it
	Timeout   time.Duration    // of a lease
	Patience  time.Time        // until when one who does not publish waits for a builder that has not begun
	Log       *ui.Log
}

// Enter implements flow.Gate.
func (g Gate) Enter(ctx context.Context, t target.Target, turn flow.Turn) (leave func(), err error) {
	shared := g.Registry != nil && !turn.Alone && !turn.Copies
	takes := shared && g.Publishes && turn.Builds
	held := lease.New(lease.Options{Registry: g.Registry, Repo: t.Ref.Repo, Key: t.Work(), Log: g.Log, Timeout: cmp.Or(g.Timeout, lease.DefaultTimeout)})
	await := func() (bool, error) {
		return held.Await(ctx, lease.Turn{Take: takes, Patience: time.Until(g.Patience), Published: turn.Done, Waiting: turn.Waiting})
	}
	if shared && !takes {
		// Before the lock, which the builder that is waited for may need.
		if done, err := await(); done || err != nil {
			return func() {}, err
		}
	}
	unlock, err := g.lock(ctx, t, turn.Waiting)
	if err != nil || !takes {
		return unlock, err
	}
	leave = func() { held.Release(ctx); unlock() }
	if _, err := await(); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// Lock keeps the other processes of this machine, prune among them, away from a key.
func (g Gate) Lock(ctx context.Context, t target.Target) (unlock func(), err error) {
	return g.lock(ctx, t, func() {})
}

func (g Gate) lock(ctx context.Context, t target.Target, waiting func()) (unlock func(), err error) {
	return scratch.Lock(ctx, g.Dir.KeyLock(t.Key), func() {
		waiting()
		g.Log.Infof("%s: waiting for another job on this machine that is working on the same key", t.ID())
	})
}
