// Package download fetches an image's layers to disk in parallel ranges. A layer is fetched only once someone
// asks for it, is handed out only once its digest has been checked, and resumes where an earlier run stopped.
package download

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

const (
	// connections is enough to fill a fast link when each is held to some tens of MB/s, as object stores do.
	connections = 12
	// chunkSize makes a request's round trip small beside its transfer, and a cut lose little.
	chunkSize = 16 << 20
	// tries is how often a layer that arrives corrupt is fetched.
	tries = 3
)

// Options says where layers come from and where they go.
type Options struct {
	Registry *registry.Client
	Dir      string // for this image alone, and kept between runs
	Progress *ui.Progress
}

// Download is the layers of one image on their way.
type Download struct {
	Options
	// Image reads its layers through the download.
	Image *cache.Image

	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	mu      sync.Mutex
	work    *sync.Cond
	layers  []*layer // in the order in which they will be unpacked
}

// Start prepares to fetch the layers of a manifest. The caller must call Stop.
func Start(ctx context.Context, image *cache.Image, options Options) *Download {
	ctx, stop := context.WithCancelCause(ctx)
	through := *image
	through.Layers = slices.Clone(image.Layers)
	d := &Download{Options: options, Image: &through, stop: stop}
	d.work = sync.NewCond(&d.mu)
	for i, blob := range image.Layers {
		at := slices.IndexFunc(d.layers, func(l *layer) bool { return l.Digest == blob.Digest })
		if at < 0 {
			at, d.layers = len(d.layers), append(d.layers, newLayer(blob, options.Dir))
		}
		through.Layers[i].Open = func(reader context.Context) (io.ReadCloser, error) {
			if err := d.wantFrom(at); err != nil {
				return nil, err
			}
			select {
			case <-d.layers[at].ready:
				return os.Open(d.layers[at].path)
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-reader.Done():
				return nil, context.Cause(reader)
			}
		}
	}
	context.AfterFunc(ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.work.Broadcast()
	})
	for range connections {
		d.workers.Go(func() { stop(d.fetchAll(ctx)) })
	}
	return d
}

// Stop ends the download, and leaves what it has on disk.
func (d *Download) Stop() {
	d.stop(nil)
	d.workers.Wait()
	for _, l := range d.layers {
		l.close()
	}
}

// wantFrom queues a layer and all above it: an engine that lacks one layer lacks those too.
func (d *Download) wantFrom(first int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.work.Broadcast()
	for _, l := range d.layers[first:] {
		if l.file == nil {
			if err := l.open(); err != nil {
				return err
			}
			for _, chunk := range l.queue {
				start, end := l.bounds(chunk)
				d.Progress.Expect(end - start)
			}
		}
	}
	return nil
}

// next waits for a chunk of the lowest layer that has one, since that layer is the one holding up the unpacking.
func (d *Download) next(ctx context.Context) (*layer, int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ; ctx.Err() == nil; d.work.Wait() {
		for _, l := range d.layers {
			if len(l.queue) > 0 {
				chunk := l.queue[0]
				l.queue = l.queue[1:]
				return l, chunk
			}
		}
	}
	return nil, 0
}

func (d *Download) fetchAll(ctx context.Context) error {
	for {
		l, chunk := d.next(ctx)
		if l == nil {
			return nil
		}
		start, end := l.bounds(chunk)
		switch err := d.fetch(ctx, l, start, end); {
		case errors.Is(err, registry.ErrNoRanges):
			l.noRanges.Store(true)
		case err != nil:
			return err
		case start < end:
			if err := l.markDone(chunk); err != nil {
				return err
			}
		}
		if l.left.Add(-1) == 0 {
			if err := d.finish(ctx, l); err != nil {
				return err
			}
		}
	}
}

func (d *Download) fetch(ctx context.Context, l *layer, start, end int64) error {
	if l.noRanges.Load() && end-start < l.Size {
		return registry.ErrNoRanges
	}
	return d.Registry.ReadRange(ctx, l.Repo, l.Descriptor, start, end, counted{io.NewOffsetWriter(l.file, start), d.Progress})
}

// finish checks a layer whose chunks are all in. If it is wrong, or came without ranges, it is fetched in one piece.
func (d *Download) finish(ctx context.Context, l *layer) error {
	for try := 1; ; try++ {
		err := verify(l.file, l.Descriptor)
		switch {
		case err == nil:
			close(l.ready)
			return nil
		case !errors.Is(err, cache.ErrCorrupt):
			return err
		case try > tries:
			l.discard()
			return fault.Registry("%s keeps sending a corrupt layer: %w", l.Repo, err)
		}
		if err := d.fetch(ctx, l, 0, l.Size); err != nil {
			return err
		}
	}
}

func verify(file *os.File, want v1.Descriptor) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, cache.Verified(io.NewSectionReader(file, 0, want.Size), want), make([]byte, 256<<10))
	return err
}

type counted struct {
	io.Writer
	progress *ui.Progress
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.progress.Advance(int64(n))
	return n, err
}
