package lease

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/internal/proc"
)

// writeLimit keeps a registry that is down from holding up the next renewal, or an exit. The lease will then time out.
const writeLimit = 10 * time.Second

// claim writes the lease, which was seen vacant at looked, and reports whether it stayed ours.
func (l *Lease) claim(ctx context.Context, looked time.Time) (bool, error) {
	l.since = time.Now()
	if err := l.write(ctx, "0"); err != nil {
		return false, err
	}
	settle := l.timeout / looksPerTimeout
	if took := time.Since(looked); took > settle/2 {
		// We were slow, and may have overwritten a lease that was won meanwhile. Its next renewal will show.
		settle += took + l.renewal()
	}
	if err := proc.Sleep(ctx, settle); err != nil {
		return false, err
	}
	state, err := l.read(ctx)
	if err != nil || state.id != l.id {
		return false, err
	}
	l.keepRenewing(ctx)
	return true, nil
}

func (l *Lease) renewal() time.Duration { return l.timeout / renewalsPerTimeout }

func (l *Lease) keepRenewing(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	l.stop = func() {
		cancel()
		<-ended
	}
	go func() {
		defer close(ended)
		for n := 1; proc.Sleep(ctx, l.renewal()) == nil; n++ {
			l.renew(ctx, n)
		}
	}()
}

// renew alternates between two manifests, so that a long build does not leave hundreds behind.
func (l *Lease) renew(ctx context.Context, n int) {
	// A write that was cut short could still land, after the release, and bring the lease back.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	beat := n % 2
	err := l.write(ctx, strconv.Itoa(beat))
	// Beat 0 is what the claim wrote, so it may pass even where tags are immutable.
	if err != nil && beat == 1 {
		pulseErr := l.pulse(ctx, n)
		l.log.Debugf("renewing the lease: %v", errors.Join(err, pulseErr))
	}
}

func (l *Lease) write(ctx context.Context, beat string) error {
	manifest := l.manifest(beat)
	if !slices.Contains(l.written, manifest.Digest()) {
		l.written = append(l.written, manifest.Digest())
	}
	return l.registry.Tag(ctx, l.ref, manifest)
}

// Release frees the lease if it is ours, and deletes what we wrote if the registry allows that.
// It works after the context has ended.
func (l *Lease) Release(ctx context.Context) {
	if l.stop != nil {
		l.stop()
	}
	if len(l.written) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	if state, _ := l.read(ctx); state.id == l.id {
		_ = l.write(ctx, released) // Where tags are immutable, the delete below frees it.
	}
	for _, digest := range l.written {
		if l.registry.Delete(ctx, l.ref.Repo, digest) != nil {
			return
		}
	}
}
