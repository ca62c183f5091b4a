package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/imgkey/imgkey/internal/proc"
)

// Turn says what a caller is waiting for.
type Turn struct {
	// Published reports whether the image has appeared.
	Published func(context.Context) (bool, error)
	// Take makes the caller the holder when the lease is free or dead. It must then call Release.
	Take bool
	// Yield makes Await return ErrBusy as soon as another holder shows that it is alive.
	Yield bool
	// Patience is how long to wait for a holder to turn up, for a caller that does not take.
	Patience time.Duration
	// Waiting, if not nil, is called whenever the caller is about to wait for another.
	Waiting func()
}

// ErrBusy is the answer to a caller that yields.
var ErrBusy = errors.New("another job is working on it")

// lostClaims is how many claims may fail with no rival in sight, before the registry counts as not carrying leases.
const lostClaims = 3

var errNotKept = errors.New("the registry does not give back the lease that was written")

// Await returns true once the image is published, or false when it is up to the caller.
func (l *Lease) Await(ctx context.Context, turn Turn) (bool, error) {
	if turn.Take {
		if err := l.registry.Put(ctx, l.ref.Repo, l.manifest("")); err != nil {
			return l.doWithout(ctx, turn, err)
		}
	}
	start := time.Now()
	w := &watch{lease: l, changed: start}
	for first := true; ; first = false {
		if err := w.look(ctx); err != nil {
			return l.doWithout(ctx, turn, err)
		}
		// A holder publishes before it lets go, so this look must come after the one at the lease.
		if published, err := turn.Published(ctx); published || err != nil {
			return published, err
		}
		patient := time.Since(start) < turn.Patience
		if w.dead && w.lost == 0 && (turn.Take || !patient) {
			l.log.Infof("%s has gone silent: no longer waiting for it", w.state.Holder)
		}

		switch vacant := w.vacant(); {
		case vacant && turn.Take:
			won, err := l.claim(ctx, w.looked)
			if won {
				return turn.Published(ctx)
			}
			// A refusal may be how a second claimant loses where tags are immutable: the next look will tell.
			w.lost++
			if w.lost >= lostClaims || ctx.Err() != nil {
				return l.doWithout(ctx, turn, cmp.Or(err, errNotKept))
			}
			if err == nil {
				continue
			}
		case vacant && !patient:
			return false, nil
		case vacant && first:
			l.log.Infof("nobody is building it yet: waiting up to %s for a builder", turn.Patience.Round(time.Second))
		case turn.Yield && w.alive:
			return false, ErrBusy
		}

		if turn.Waiting != nil {
			turn.Waiting()
		}
		// At the holder's pace if that is faster, or its two alternating beats could look like one.
		if err := proc.Sleep(ctx, min(l.timeout, w.timeout())/looksPerTimeout); err != nil {
			return false, err
		}
	}
}

// doWithout looks once more, since a registry that has gone down altogether must not start a build.
func (l *Lease) doWithout(ctx context.Context, turn Turn, cause error) (bool, error) {
	if published, err := turn.Published(ctx); published || err != nil {
		return published, err
	}
	l.log.Warnf("going on without a lease, so others may build the same image: %v", cause)
	return false, context.Cause(ctx)
}

// watch is what one waiter has seen of a lease.
type watch struct {
	lease   *Lease
	state   State
	pulse   string    // the holder's latest
	looked  time.Time // when the latest look began
	changed time.Time // when the holder last showed life
	alive   bool      // it has done so while it was watched
	dead    bool
	lost    int // claims since a rival was last seen
}

func (w *watch) look(ctx context.Context) error {
	w.looked = time.Now()
	state, err := w.lease.read(ctx)
	if err != nil {
		return err
	}
	newHolder := state.id != w.state.id
	if newHolder && state.id != w.lease.id && !state.Free {
		w.lost = 0
		w.lease.log.Infof("waiting for %s, which has been building it since %s",
			state.Holder, state.Since.Format(time.RFC3339))
	}
	if newHolder || state.beat != w.state.beat {
		w.state = state
		w.changed = time.Now()
		w.pulse = ""
		w.alive = !newHolder
	}
	w.state.Free = state.Free

	w.dead = !state.Free && w.looked.Sub(w.changed) > w.timeout()
	if !w.dead {
		return nil
	}
	if pulse := w.lease.lastPulse(ctx, state.id); pulse > w.pulse {
		w.pulse = pulse
		w.changed = time.Now()
		w.alive = true
		w.dead = false
	}
	return nil
}

// timeout is the holder's own, within bounds.
func (w *watch) timeout() time.Duration {
	theirs := cmp.Or(w.state.timeout, w.lease.timeout)
	longest := 2 * max(w.lease.timeout, DefaultTimeout)
	return min(max(theirs, minTimeout), longest)
}

// vacant is true of our own lease too, since a write of ours may have landed although its answer was lost.
func (w *watch) vacant() bool { return w.state.Free || w.dead || w.state.id == w.lease.id }
