package publish

import (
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

// uploads sends an image's layers in the background, each once. It is not safe for concurrent use.
type uploads struct {
	put      func(cache.Blob) error
	running  *errgroup.Group
	begun    map[v1.Hash]bool
	progress *ui.Progress
}

// startUploads also returns a context that ends when an upload fails. The caller must call wait.
func (p Publisher) startUploads(ctx context.Context, t target.Target) (*uploads, context.Context) {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(registry.Uploads)
	return &uploads{
		put:     func(layer cache.Blob) error { return p.Registry.PutBlob(ctx, t.Ref.Repo, layer) },
		running: running, begun: map[v1.Hash]bool{}, progress: p.Log.Progress("publishing " + t.ID()),
	}, ctx
}

func (u *uploads) add(layer cache.Blob) {
	if u.begun[layer.Digest] {
		return
	}
	u.begun[layer.Digest] = true
	u.progress.Expect(layer.Size)
	u.running.Go(func() error {
		var shown atomic.Int64 // of this layer, by its latest attempt
		show := func(sent int64) { u.progress.Advance(sent - shown.Swap(sent)) }
		defer show(layer.Size)
		open := layer.Open
		layer.Open = func(ctx context.Context) (io.ReadCloser, error) {
			content, err := open(ctx)
			if err != nil {
				return nil, err
			}
			return &sending{ReadCloser: content, show: show}, nil
		}
		return u.put(layer)
	})
}

func (u *uploads) wait() error {
	defer u.progress.End()
	return u.running.Wait()
}

type sending struct {
	io.ReadCloser
	sent int64
	show func(sent int64)
}

func (s *sending) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.sent += int64(n)
	s.show(s.sent)
	return n, err
}
