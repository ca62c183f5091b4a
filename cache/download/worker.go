package download

import (
	"context"
	"errors"
	"io"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// maxRefetches is how often a layer that arrives corrupt is fetched again.
const maxRefetches = 3

// work fetches chunks until the download ends. The worker that fetches a layer's last chunk checks the layer.
func (d *Download) work(ctx context.Context) error {
	for {
		l, c, ok := d.dequeue(ctx)
		if !ok {
			return nil
		}
		if err := d.fetchChunk(ctx, l, c); err != nil {
			return err
		}
		if l.unfinished.Add(-1) > 0 {
			continue
		}
		if err := d.finish(ctx, l); err != nil {
			return err
		}
	}
}

// fetchChunk fetches a chunk and records it in the ledger. If the registry serves no ranges it does neither,
// and finish fetches the whole layer.
func (d *Download) fetchChunk(ctx context.Context, l *layer, c chunk) error {
	if c.size() == 0 || l.noRanges.Load() {
		return nil
	}
	err := d.fetchRange(ctx, l, c.start, c.end)
	if errors.Is(err, registry.ErrNoRanges) {
		l.noRanges.Store(true)
		return nil
	}
	if err != nil {
		return err
	}
	return l.markDone(c)
}

// finish checks a layer's digest, and marks the layer ready. While it is wrong, the layer is fetched in one piece.
func (d *Download) finish(ctx context.Context, l *layer) error {
	for refetches := 0; ; refetches++ {
		err := l.verify()
		if err == nil {
			close(l.ready)
			return nil
		}
		if !errors.Is(err, cache.ErrCorrupt) {
			return err
		}
		if refetches == maxRefetches {
			l.discard()
			return fault.Registry("%s keeps sending a corrupt layer: %w", l.Repo, err)
		}
		if err := d.fetchRange(ctx, l, 0, l.Size); err != nil {
			return err
		}
	}
}

func (d *Download) fetchRange(ctx context.Context, l *layer, start, end int64) error {
	w := progressWriter{
		w:        io.NewOffsetWriter(l.file, start),
		progress: d.options.Progress,
	}
	return d.options.Registry.ReadRange(ctx, l.Repo, l.Descriptor, start, end, w)
}

// progressWriter reports the bytes that are written through it.
type progressWriter struct {
	w        io.Writer
	progress *ui.Progress
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	w.progress.Advance(int64(n))
	return n, err
}
