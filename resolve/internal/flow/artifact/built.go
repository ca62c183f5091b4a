package artifact

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/cachedir"
)

// Built is an artifact as a builder or the engine has it. It is not safe for concurrent use.
type Built struct {
	meta        cache.Meta
	parts       []Part
	dir         cachedir.Dir
	compression cache.Compression
	cleanup     Cleanup
	packed      *cache.Image
}

// NewBuilt returns the artifact of one part for each platform. Open compresses it in dir.
func NewBuilt(meta cache.Meta, parts []Part, dir cachedir.Dir, compression cache.Compression, cleanup Cleanup) *Built {
	return &Built{meta: meta, parts: parts, dir: dir, compression: compression, cleanup: cleanup}
}

// Meta implements Artifact.
func (b *Built) Meta() cache.Meta { return b.meta }

// Parts implements Unpacked.
func (b *Built) Parts() []Part { return b.parts }

// Close implements Artifact.
func (b *Built) Close() { b.cleanup.Run() }

// Open implements Artifact.
func (b *Built) Open(ctx context.Context) (*cache.Image, error) {
	if b.packed != nil {
		return b.packed, nil
	}
	dir, err := b.dir.NewScratch()
	if err != nil {
		return nil, err
	}
	b.cleanup.Add(dir.Remove)
	options := pack.Options{Dir: dir.Path, Compression: b.compression, Known: map[v1.Hash]cache.Blob{}}
	manifests := make([]*cache.Image, len(b.parts))
	for i, part := range b.parts {
		layers, err := part.Read(ctx, options, true)
		if err == nil {
			manifests[i], err = pack.AsBuilt(ctx, layers, options)
		}
		if err != nil {
			return nil, err
		}
	}
	b.packed = cache.Combine(manifests).Annotated(b.meta)
	return b.packed, nil
}
