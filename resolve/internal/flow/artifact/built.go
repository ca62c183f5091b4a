package artifact

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/cachedir"
)

// Built is an artifact of one platform, as a builder or the engine has it. It is not safe for concurrent use.
type Built struct {
	Record      cache.Meta
	Content     PlatformImage
	Dir         cachedir.Dir // where Open compresses it
	Compression cache.Compression
	Cache       *Cache // may be nil
	Cleanup     Cleanup

	packed *cache.Image
}

// Meta implements Artifact.
func (b *Built) Meta() cache.Meta { return b.Record }

// Image implements Unpacked.
func (b *Built) Image() PlatformImage { return b.Content }

// Close implements Artifact.
func (b *Built) Close() { b.Cleanup.Run() }

// Open implements Artifact.
func (b *Built) Open(ctx context.Context) (*cache.Image, error) {
	if b.packed != nil {
		return b.packed, nil
	}
	dir, err := b.Dir.NewScratch()
	if err != nil {
		return nil, err
	}
	b.Cleanup.Add(dir.Remove)
	options := pack.Options{Dir: dir.Path, Compression: b.Compression, Known: map[v1.Hash]cache.Blob{}}
	manifest, err := PackAsBuilt(ctx, b.Content, options)
	if err != nil {
		return nil, err
	}
	b.packed = manifest.Annotated(b.Record)
	return b.packed, nil
}

// PackAsBuilt compresses an image, and keeps its layers and config as they are.
func PackAsBuilt(ctx context.Context, image PlatformImage, options pack.Options) (*cache.Image, error) {
	layers, err := image.Read(ctx, options, true)
	if err != nil {
		return nil, err
	}
	return pack.AsBuilt(ctx, layers, options)
}
