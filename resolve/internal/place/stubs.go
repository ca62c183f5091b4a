package place

import (
	"context"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// A stub stands in the engine for an image whose files are fetched as they are read. It never has the key's reference,
// and no look-up finds it. The index has it only for the sake of its names.

// RecordStub notes which image a stub stands for.
func (e Engine) RecordStub(ctx context.Context, stub string, image *cache.Image) error {
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return err
	}
	details, err := docker.Inspect(ctx, stub)
	if err != nil {
		return err
	}
	if entry, ok := e.stubEntry(stub); ok && entry.ImageID == details.ID {
		return nil
	}
	e.Machine.Index.Record(index.Entry{
		Place:   index.Stub,
		Ref:     stub,
		Digest:  image.Digest().String(),
		ImageID: details.ID,
		Used:    time.Now(),
		Meta:    cache.Meta{Key: image.Meta().Key},
	})
	return nil
}

// NameStub is Name for a stub.
func (e Engine) NameStub(ctx context.Context, t target.Target, stub, project string) error {
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return err
	}
	entry, ok := e.stubEntry(stub)
	if !ok { // The index is damaged or busy.
		entry = index.Entry{Place: index.Stub, Ref: stub, ImageID: docker.ID(ctx, stub)}
	}
	return e.name(ctx, docker, entry, t, project)
}

func (e Engine) stubEntry(stub string) (index.Entry, bool) {
	entries := e.Machine.Index.All()
	i := slices.IndexFunc(entries, func(entry index.Entry) bool { return entry.Place == index.Stub && entry.Ref == stub })
	if i < 0 {
		return index.Entry{}, false
	}
	return entries[i], true
}

// replaceStubs gives a whole image the names of its stubs, whose servers then end with their last containers.
func (e Engine) replaceStubs(ctx context.Context, docker *engine.Engine, whole index.Entry) error {
	for _, stub := range e.Machine.Index.Find(whole.Meta.Key) {
		if stub.Place != index.Stub || stub.Digest != whole.Digest || docker.ID(ctx, stub.Ref) != stub.ImageID {
			continue
		}
		if err := docker.Tag(ctx, whole.Ref, stub.Ref); err != nil {
			return err
		}
	}
	return nil
}
