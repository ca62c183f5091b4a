// Package download fetches an image's layers to disk in parallel ranges. A layer is fetched only once someone
// asks for it, is handed out only once its digest has been checked, and resumes where an earlier run stopped.
package download

import (
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
)

// connections is enough to fill a fast link when each is limited to some tens of MB/s, as object stores do.
const connections = 12

// Options says where layers come from and where they go.
type Options struct {
	Registry *registry.Client
	Dir      string // for this image alone, and kept between runs
	Progress *ui.Progress
}

// Download fetches the layers of one manifest.
type Download struct {
	// Image is a copy of the manifest, whose layers are read through the download.
	Image *cache.Image

	options Options
	layers  []*layer // as in the manifest; a blob that it lists twice is the same *layer
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	mu   sync.Mutex // guards the layers' queues
	wake *sync.Cond // signals new chunks in a queue, or the end of the download
}

// Start prepares to fetch the layers of a manifest. The caller must call Stop.
func Start(ctx context.Context, image *cache.Image, options Options) *Download {
	ctx, stop := context.WithCancelCause(ctx)
	d := &Download{options: options, stop: stop}
	d.wake = sync.NewCond(&d.mu)

	manifest := *image
	manifest.Layers = slices.Clone(image.Layers)
	for i, blob := range image.Layers {
		if blob.Repo == "" {
			continue // It is not in a registry.
		}
		l := d.add(blob)
		manifest.Layers[i].Open = func(readerCtx context.Context) (io.ReadCloser, error) {
			return d.open(ctx, readerCtx, l)
		}
	}
	d.Image = &manifest

	context.AfterFunc(ctx, d.wakeWorkers)
	for range connections {
		d.workers.Go(func() {
			if err := d.work(ctx); err != nil {
				stop(err)
			}
		})
	}
	return d
}

// Stop ends the download. What has arrived stays on disk.
func (d *Download) Stop() {
	d.stop(nil)
	d.workers.Wait()
	for _, l := range d.layers {
		l.close()
	}
}

// add appends a blob to d.layers, and returns its layer.
func (d *Download) add(blob cache.Blob) *layer {
	l := newLayer(blob, d.options.Dir)
	for _, earlier := range d.layers {
		if earlier.Digest == blob.Digest {
			l = earlier
		}
	}
	d.layers = append(d.layers, l)
	return l
}

// layersFrom returns l and the layers above it. If the manifest lists l twice, that means above the higher one,
// because an engine asks by digest and may have all that lies between the two.
func (d *Download) layersFrom(l *layer) []*layer {
	for n, other := range slices.Backward(d.layers) {
		if other == l {
			return d.layers[n:]
		}
	}
	return nil
}

// open waits until a layer has been fetched and checked, and opens its file.
func (d *Download) open(downloadCtx, readerCtx context.Context, l *layer) (io.ReadCloser, error) {
	// An engine that lacks a layer also lacks all above it.
	if err := d.enqueue(d.layersFrom(l)); err != nil {
		return nil, err
	}
	select {
	case <-l.ready:
		return os.Open(l.path)
	case <-downloadCtx.Done():
		return nil, context.Cause(downloadCtx)
	case <-readerCtx.Done():
		return nil, context.Cause(readerCtx)
	}
}

// enqueue hands the workers the missing chunks of those layers that have not been started.
func (d *Download) enqueue(layers []*layer) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.wake.Broadcast()

	for _, l := range layers {
		if l.started() {
			continue
		}
		if err := l.start(); err != nil {
			return err
		}
		for _, c := range l.queue {
			d.options.Progress.Expect(c.size())
		}
	}
	return nil
}

// dequeue waits for a chunk to fetch, and reports false once the download has ended.
// The lowest layer goes first, because the engine cannot unpack the others without it.
func (d *Download) dequeue(ctx context.Context) (*layer, chunk, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()

	for ctx.Err() == nil {
		for _, l := range d.layers {
			if len(l.queue) > 0 {
				c := l.queue[0]
				l.queue = l.queue[1:]
				return l, c, true
			}
		}
		d.wake.Wait()
	}
	return nil, chunk{}, false
}

func (d *Download) wakeWorkers() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wake.Broadcast()
}
