package lease

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/internal/proc"
)

// Turn says what a caller is waiting for.
type Turn struct {
	// Published reports whether the image has appeared.
	Published func(context.Context) (bool, error)
	// Take makes the caller the holder when the lease is free or dead. It must then call Release.
	Take bool
	// Patience is how long to wait for a holder to turn up, for a caller that does not take.
	Patience time.Duration
	// Waiting, if not nil, is called whenever the caller is about to wait for another.
	Waiting func()
}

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
	var seen State
	var pulse string
	start, changed, lost := time.Now(), time.Now(), 0
	for first := true; ; first = false {
		looked := time.Now()
		state, err := l.read(ctx)
		if err != nil {
			return l.doWithout(ctx, turn, err)
		}
		if state.id != seen.id && state.id != l.id && !state.Free {
			lost = 0
			l.log.Infof("waiting for %s, which has been building it since %s", state.Holder, state.Since.Format(time.RFC3339))
		}
		if state.id != seen.id || state.beat != seen.beat {
			seen, changed, pulse = state, time.Now(), ""
		}
		timeout := min(max(cmp.Or(state.timeout, l.timeout), minTimeout), 2*max(l.timeout, DefaultTimeout))
		dead := !state.Free && looked.Sub(changed) > timeout
		if dead {
			if last := l.lastPulse(ctx, state.id); last > pulse {
				pulse, changed, dead = last, time.Now(), false
			}
		}
		vacant := state.Free || dead || state.id == l.id // A write of ours may have landed, and its answer not.

		// A holder publishes before it lets go, so this look must come after the one at the lease.
		if published, err := turn.Published(ctx); published || err != nil {
			return published, err
		}
		if dead && lost == 0 && (turn.Take || time.Since(start) >= turn.Patience) {
			l.log.Infof("%s has gone silent: no longer waiting for it", state.Holder)
		}
		switch {
		case vacant && turn.Take:
			won, err := l.claim(ctx, looked)
			if won {
				return turn.Published(ctx)
			}
			// A refusal may be how a second claimant loses where tags are immutable: the next look will tell.
			if lost++; lost >= lostClaims || ctx.Err() != nil {
				return l.doWithout(ctx, turn, cmp.Or(err, errNotKept))
			} else if err == nil {
				continue
			}
		case vacant && time.Since(start) >= turn.Patience:
			return false, nil
		case vacant && first:
			l.log.Infof("nobody is building it yet: waiting up to %s for a builder", turn.Patience.Round(time.Second))
		}
		if turn.Waiting != nil {
			turn.Waiting()
		}
		// At the holder's pace if that is faster, or its two alternating beats could look like one.
		if err := proc.Sleep(ctx, min(l.timeout, timeout)/30); err != nil {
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

// claim writes the lease, which was seen vacant at looked, and reports whether it stayed ours.
func (l *Lease) claim(ctx context.Context, looked time.Time) (bool, error) {
	l.since = time.Now()
	if err := l.write(ctx, "0"); err != nil {
		return false, err
	}
	settle := l.timeout / 30
	if took := time.Since(looked); took > settle/2 {
		// We were slow, and may have overwritten a lease that was won meanwhile. Its next renewal will show.
		settle += took + l.renewal()
	}
	if err := proc.Sleep(ctx, settle); err != nil {
		return false, err
	}
	if state, err := l.read(ctx); err != nil || state.id != l.id {
		return false, err
	}
	l.keepRenewing(ctx)
	return true, nil
}

func (l *Lease) renewal() time.Duration { return l.timeout / 6 }

// keepRenewing alternates between two manifests, so that a long build does not leave hundreds behind.
func (l *Lease) keepRenewing(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	l.stop = func() { cancel(); <-ended }
	go func() {
		defer close(ended)
		for beat := 1; proc.Sleep(ctx, l.renewal()) == nil; beat++ {
			// A write that was cut short could still land, after the release, and bring the lease back.
			writing, done := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
			// A rewrite of what the tag names already may pass even where tags are immutable.
			if err := l.write(writing, strconv.Itoa(beat%2)); err != nil && beat%2 == 1 {
				l.log.Debugf("renewing the lease: %v", errors.Join(err, l.pulse(writing, beat)))
			}
			done()
		}
	}()
}

func (l *Lease) write(ctx context.Context, beat string) error {
	manifest := l.manifest(beat)
	if !slices.Contains(l.written, manifest.Digest()) {
		l.written = append(l.written, manifest.Digest())
	}
	return l.registry.Tag(ctx, l.ref, manifest)
}

// writeLimit keeps a registry that is down from holding up the next renewal, or an exit: the lease will then time out.
const writeLimit = 10 * time.Second

// Release frees the lease if it is ours, and deletes what we wrote if the registry allows that.
// It works after the context has ended.
func (l *Lease) Release(ctx context.Context) {
	if l.stop != nil {
		l.stop()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	if len(l.written) == 0 {
		return
	}
	if state, _ := l.read(ctx); state.id == l.id {
		_ = l.write(ctx, released) // Where tags are immutable, the delete below frees it.
	}
	for _, digest := range l.written {
		if l.registry.Delete(ctx, l.ref.Repo, digest) != nil {
			return
		}
	}
}
