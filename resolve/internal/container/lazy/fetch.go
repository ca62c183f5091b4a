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
	// longestRun bounds a request that fetches ahead, since the job may come to wait for its last block.
	longestRun = 6
	// farthestAhead bounds how many blocks are fetched ahead of a job that reads straight through.
	farthestAhead = 48
	// A job that has read this share of the image is taken to be reading all of it.
	greedyShare = 0.25
	// tries is how often bytes that arrive corrupt are asked for.
	tries = 3
)

// Registry is where layers are read from.
type Registry interface {
	ReadRange(ctx context.Context, repo string, blob v1.Descriptor, start, end int64, w io.Writer) error
}

// fetcher gets blocks: at once for the job, and in the background those that the job is likely to want.
type fetcher struct {
	registry Registry
	patience time.Duration // with a registry that is away
	fetched  atomic.Int64
	workers  sync.WaitGroup

	mu     sync.Mutex
	work   *sync.Cond
	ahead  []*block // the most urgent first
	rest   []*block // to fetch once the job proves greedy
	budget int64    // what it may read until then
}

// start runs the background until the context ends.
func (f *fetcher) start(ctx context.Context, live []*block) {
	f.work, f.rest = sync.NewCond(&f.mu), live
	for _, b := range live {
		f.budget += int64(greedyShare * float64(b.size))
	}
	context.AfterFunc(ctx, func() { f.queue(nil, false) })
	for range connections {
		f.workers.Go(func() {
			for run := f.next(ctx); run != nil; run = f.next(ctx) {
				if f.get(ctx, run) != nil { // If the job needs these, it asks for them itself.
					_ = proc.Sleep(ctx, time.Second)
				}
			}
		})
	}
}

func (f *fetcher) queue(blocks []*block, urgent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if urgent {
		f.ahead = slices.Concat(blocks, f.ahead)
	} else {
		f.ahead = append(f.ahead, blocks...)
	}
	f.work.Broadcast()
}

// next waits for blocks that follow each other in their blob, and claims them.
func (f *fetcher) next(ctx context.Context) (run []*block) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; ctx.Err() == nil; f.work.Wait() {
		// A short queue is shared out among the connections.
		most := min(longestRun, 1+len(f.ahead)/connections)
		for ; len(f.ahead) > 0 && len(run) < most; f.ahead = f.ahead[1:] {
			b := f.ahead[0]
			if b.ready.Load() || b.busy != nil {
				continue
			}
			if run != nil && (b.layer != run[0].layer || b.n != run[0].n+len(run)) {
				break
			}
			b.busy, run = make(chan struct{}), append(run, b)
		}
		if run != nil {
			return run
		}
	}
	return nil
}

// get makes claimed blocks ready, and gives up each claim.
func (f *fetcher) get(ctx context.Context, run []*block) error {
	release := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		close(run[0].busy)
		run[0].busy, run = nil, run[1:]
	}
	defer func() {
		for len(run) > 0 {
			release()
		}
	}()
	for len(run) > 0 && (run[0].ready.Load() || run[0].check()) {
		release()
	}
	if len(run) == 0 {
		return nil
	}
	first := run[0]
	err := f.stream(ctx, first.start(), run[len(run)-1].end(), run, func(*block) { release() })
	if !errors.Is(err, registry.ErrNoRanges) {
		return err
	}
	first.layer.whole.Lock()
	defer first.layer.whole.Unlock()
	if first.ready.Load() {
		return nil
	}
	return f.stream(ctx, 0, first.layer.Size, first.layer.blocks, func(*block) {})
}

func (f *fetcher) stream(ctx context.Context, start, end int64, blocks []*block, stored func(*block)) error {
	l := blocks[0].layer
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(f.registry.ReadRange(ctx, l.Repo, l.Descriptor, start, end, w)) }()
	return storeAll(r, start, blocks, func(b *block) {
		f.fetched.Add(b.end() - b.start())
		stored(b)
	})
}

// need returns once a block is ready, or cannot be had.
func (f *fetcher) need(ctx context.Context, b *block) error {
	giveUp, corrupt := time.Now().Add(f.patience), 0
	for !b.ready.Load() {
		f.mu.Lock()
		busy := b.busy
		if busy == nil {
			b.busy = make(chan struct{})
		}
		f.mu.Unlock()
		if busy != nil {
			<-busy
			continue
		}
		switch err := f.get(ctx, []*block{b}); {
		case errors.Is(err, chunked.ErrCorrupt):
			if corrupt++; corrupt == tries {
				return fault.Registry("%s keeps sending a corrupt part of the layer %s", b.layer.Repo, b.layer.Digest)
			}
		case errors.Is(err, fault.ErrRegistry) && !errors.Is(err, registry.ErrIncomplete) && time.Now().Before(giveUp):
			_ = proc.Sleep(ctx, f.patience/30) // The next attempt sees the context's end.
		case err != nil:
			return err
		}
	}
	return nil
}

// anticipate is told of each block when the job first asks for it. The longer the job has been reading straight
// through, the farther it fetches ahead.
func (f *fetcher) anticipate(b *block) {
	blocks, streak := b.layer.blocks, 0
	for streak < min(b.n, farthestAhead) && blocks[b.n-streak-1].read.Load() {
		streak++
	}
	var ahead []*block
	for _, next := range blocks[b.n+1 : min(len(blocks), b.n+2+streak)] {
		if next.live && !next.ready.Load() {
			ahead = append(ahead, next)
		}
	}
	// What an earlier run has fetched needs no head start.
	if ahead != nil && !b.stored() || streak > 1 {
		f.queue(ahead, true)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.budget -= b.size; f.budget < 0 && f.rest != nil {
		f.ahead, f.rest = append(f.ahead, f.rest...), nil
		f.work.Broadcast()
	}
}
