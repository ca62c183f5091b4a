package lazy

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/proc"
)

const (
	// connections is enough to fill a fast link when each is held to some tens of MB/s.
	connections = 12
	// maxCorrupt is how often bytes that arrive corrupt are asked for.
	maxCorrupt = 3
	// attemptsWhileAway is how often a registry that is away is tried, before the patience with it ends.
	attemptsWhileAway = 30
)

// Registry is where layers are read from.
type Registry interface {
	ReadRange(ctx context.Context, repo string, blob v1.Descriptor, start, end int64, w io.Writer) error
}

// fetcher gets blocks: at once for the job, and in the background those that the job is likely to want.
type fetcher struct {
	ctx      context.Context // it outlasts each read, since other reads may come to wait for the same block
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	registry Registry
	patience time.Duration
	queue    *queue
	shelf    shelf
	guess    guess
	fetched  atomic.Int64
}

func startFetcher(ctx context.Context, options Options, live []*block) *fetcher {
	ctx, cancel := context.WithCancel(ctx)
	f := &fetcher{
		ctx:      ctx,
		cancel:   cancel,
		registry: options.Registry,
		patience: options.Patience,
		queue:    newQueue(ctx),
		shelf:    shelf{quota: options.Quota},
	}
	f.guess.init(f.queue, live)
	for range connections {
		f.workers.Go(f.fetchAhead)
	}
	return f
}

func (f *fetcher) stop() {
	f.cancel()
	f.workers.Wait()
}

func (f *fetcher) fetchAhead() {
	for run := f.queue.next(f.ctx); run != nil; run = f.queue.next(f.ctx) {
		if !f.shelf.quota.allows(0) {
			// With no room on disk, these would only push out of memory what the job is reading.
			for _, b := range run {
				f.queue.release(b)
			}
			continue
		}
		if err := f.get(run); err != nil {
			_ = proc.Sleep(f.ctx, time.Second) // If the job needs these, it asks for them itself.
		}
	}
}

// read fills p from an offset of a block. It returns an error once the block cannot be had.
func (f *fetcher) read(b *block, p []byte, offset int64) error {
	giveUp := time.Now().Add(f.patience)
	corrupt := 0
	for {
		if ready, err := b.readAt(p, offset); ready {
			return err
		}
		if busy := f.queue.claim(b); busy != nil {
			<-busy
			continue
		}

		err := f.get([]*block{b})
		switch {
		case errors.Is(err, chunked.ErrCorrupt):
			corrupt++
			if corrupt == maxCorrupt {
				return errCorrupt(b.layer)
			}
		case mayPass(err) && time.Now().Before(giveUp):
			_ = proc.Sleep(f.ctx, f.patience/attemptsWhileAway) // The next attempt sees the context's end.
		case err != nil:
			return err
		}
	}
}

func errCorrupt(l *layer) error {
	return fault.Registry("%s keeps sending a corrupt part of the layer %s", l.Repo, l.Digest)
}

// mayPass reports whether an error is that of a registry which may be back soon.
func mayPass(err error) bool {
	return errors.Is(err, fault.ErrRegistry) && !errors.Is(err, registry.ErrIncomplete)
}

// get makes a run of claimed blocks ready. It releases each as soon as it is, and the rest if it fails.
func (f *fetcher) get(run []*block) error {
	releaseFirst := func() {
		f.queue.release(run[0])
		run = run[1:]
	}
	defer func() {
		for len(run) > 0 {
			releaseFirst()
		}
	}()
	for len(run) > 0 && run[0].restore() {
		releaseFirst()
	}
	if len(run) == 0 {
		return nil
	}

	wanted := chunked.Range{Start: run[0].start(), End: run[len(run)-1].end()}
	err := f.stream(wanted, run, func(b *block, compressed []byte) error {
		if err := f.shelf.put(b, compressed); err != nil {
			return err
		}
		releaseFirst()
		return nil
	})
	if errors.Is(err, registry.ErrNoRanges) {
		return f.getWholeLayer(run)
	}
	return err
}

// getWholeLayer is for a registry that has stopped serving ranges.
func (f *fetcher) getWholeLayer(run []*block) error {
	l := run[0].layer
	l.whole.Lock()
	defer l.whole.Unlock()
	if run[0].isReady() {
		return nil
	}
	return f.stream(chunked.Range{End: l.Size}, l.blocks, func(b *block, compressed []byte) error {
		if f.shelf.quota.allows(0) || slices.Contains(run, b) {
			return f.shelf.put(b, compressed)
		}
		return nil
	})
}

// stream reads a range of a blob, and visits the blocks that lie in it.
func (f *fetcher) stream(wanted chunked.Range, blocks []*block, visit func(*block, []byte) error) error {
	l := blocks[0].layer
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		w.CloseWithError(f.registry.ReadRange(f.ctx, l.Repo, l.Descriptor, wanted.Start, wanted.End, w))
	}()

	position := wanted.Start
	for _, b := range blocks {
		if _, err := io.CopyN(io.Discard, r, b.start()-position); err != nil {
			return err
		}
		if err := f.receive(r, b, visit); err != nil {
			return err
		}
		position = b.end()
	}
	return nil
}

func (f *fetcher) receive(stream io.Reader, b *block, visit func(*block, []byte) error) error {
	compressed, giveBack := borrow(b.compressedSize())
	defer giveBack()
	if _, err := io.ReadFull(stream, compressed); err != nil {
		return err
	}
	f.fetched.Add(b.compressedSize())
	return visit(b, compressed)
}
