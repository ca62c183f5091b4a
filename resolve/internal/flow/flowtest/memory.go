package flowtest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Memory is a place in memory. Like the engine, it finds a key's image under any name.
type Memory struct {
	// Shared makes it keep the first image under a reference, as a registry does.
	Shared bool
	// Fault, if not nil, is what every call returns.
	Fault error

	mu     sync.Mutex
	images map[cache.Ref]*cache.Image
}

// Stat implements flow.Lookup.
func (m *Memory) Stat(_ context.Context, t target.Target) (flow.Found, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	image, there := m.images[t.Ref]
	if m.Fault != nil || !there {
		return flow.Found{}, cmp.Or(m.Fault, cache.ErrNotFound)
	}
	return flow.Found{Ref: t.Ref, Digest: image.Digest().String()}, nil
}

// Get implements flow.Source.
func (m *Memory) Get(_ context.Context, t target.Target) (artifact.Artifact, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Fault != nil {
		return nil, m.Fault
	}
	if image, there := m.images[t.Ref]; there {
		return artifact.Read(image), nil
	}
	byName := func(a, b cache.Ref) int { return cmp.Compare(a.String(), b.String()) }
	for _, ref := range slices.SortedFunc(maps.Keys(m.images), byName) {
		if m.images[ref].Meta().Key == t.Key {
			return artifact.Read(m.images[ref]), nil
		}
	}
	return nil, cache.ErrNotFound
}

// Put implements flow.Place.
func (m *Memory) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	if m.Fault != nil {
		return flow.Found{}, m.Fault
	}
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	if found, err := m.Stat(ctx, t); err == nil && m.Shared && mode == flow.KeepFirst {
		return found, nil
	}
	if err := m.Plant(ctx, t.Ref, a.Meta(), a); err != nil {
		return flow.Found{}, err
	}
	found, err := m.Stat(ctx, t)
	found.New = true
	return found, err
}

// Plant stores an image under any reference and record, as no place may.
func (m *Memory) Plant(ctx context.Context, ref cache.Ref, meta cache.Meta, a artifact.Artifact) error {
	opened, err := a.Open(ctx)
	if err != nil {
		return err
	}
	image, err := InMemory(ctx, opened)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.images == nil {
		m.images = map[cache.Ref]*cache.Image{}
	}
	m.images[ref] = image.Annotated(meta)
	return nil
}

// InMemory returns a copy of an image that needs no file.
func InMemory(ctx context.Context, original *cache.Image) (*cache.Image, error) {
	image := *original
	image.Children = nil
	for _, child := range original.Children {
		copied, err := InMemory(ctx, child)
		if err != nil {
			return nil, err
		}
		image.Children = append(image.Children, copied)
	}
	if image.Children != nil {
		return &image, nil
	}
	blobs := append([]cache.Blob{image.Config}, image.Layers...)
	for i, blob := range blobs {
		content, err := blob.Bytes(ctx)
		if err != nil {
			return nil, err
		}
		blobs[i] = cache.BytesBlob(blob.MediaType, content)
	}
	image.Config = blobs[0]
	image.Layers = blobs[1:]
	return &image, nil
}
