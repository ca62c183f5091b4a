package publish

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// whileUploading calls pack with a function that sends a layer in the background, each once, and waits for them all.
// The context that pack gets ends when an upload fails.
func (p Publisher) whileUploading(
	ctx context.Context, t target.Target, pack func(ctx context.Context, upload func(cache.Blob)) error,
) error {
	progress := p.Log.Progress("publishing " + t.String())
	defer progress.End()
	progress.Besides("reading and compressing its layers")
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(registry.Uploads)

	begun := map[v1.Hash]bool{}
	packErr := pack(ctx, func(layer cache.Blob) {
		if begun[layer.Digest] {
			return
		}
		begun[layer.Digest] = true
		progress.Expect(layer.Size)
		uploads.Go(func() error {
			meter := &meter{progress: progress}
			// A layer that the registry has, or can mount, is not sent.
			defer func() { progress.Expect(meter.shown.Load() - layer.Size) }()
			return p.Registry.PutBlob(ctx, t.Ref.Repo, meter.watch(layer))
		})
	})
	uploadErr := uploads.Wait()
	return cmp.Or(uploadErr, packErr) // A failed upload is what has stopped the packing.
}

// meter shows how far the latest attempt to send one layer has come.
type meter struct {
	progress *ui.Progress
	shown    atomic.Int64
}

func (m *meter) show(sent int64) { m.progress.Advance(sent - m.shown.Swap(sent)) }

func (m *meter) watch(layer cache.Blob) cache.Blob {
	open := layer.Open
	layer.Open = func(ctx context.Context) (io.ReadCloser, error) {
		content, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return &meteredReader{ReadCloser: content, meter: m}, nil
	}
	return layer
}

type meteredReader struct {
	io.ReadCloser
	meter *meter
	sent  int64
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.sent += int64(n)
	r.meter.show(r.sent)
	return n, err
}
