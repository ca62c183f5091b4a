package artifact

import (
	"context"

	"github.com/imgkey/imgkey/cache"
)

// Packed is an artifact as a registry, the local store or an archive has it.
type Packed struct {
	image *cache.Image
	meta  cache.Meta
}

// Read returns an image that is known by its own record.
func Read(image *cache.Image) Packed { return Packed{image: image, meta: image.Meta()} }

// Unrecorded returns an image that does not carry its record yet.
func Unrecorded(image *cache.Image, meta cache.Meta) Packed { return Packed{image: image, meta: meta} }

// Meta implements Artifact.
func (p Packed) Meta() cache.Meta { return p.meta }

// Open implements Artifact.
func (p Packed) Open(context.Context) (*cache.Image, error) { return p.image, nil }

// Close implements Artifact.
func (Packed) Close() {}

func (p Packed) packed() *cache.Image { return p.image }

// packedImage returns the image of an artifact that is Packed, or embeds one.
func packedImage(a Artifact) (*cache.Image, bool) {
	p, ok := a.(interface{ packed() *cache.Image })
	if !ok {
		return nil, false
	}
	return p.packed(), true
}

// Address returns the reference, by digest, of an artifact whose layers are in a registry.
func Address(a Artifact) (cache.Ref, bool) {
	image, ok := packedImage(a)
	if !ok {
		return cache.Ref{}, false
	}
	repo := image.Manifests()[0].Config.Repo
	return cache.Ref{Repo: repo}.At(image.Digest()), repo != ""
}

// Recorded opens an artifact with its record on its manifest.
func Recorded(ctx context.Context, a Artifact) (*cache.Image, error) {
	image, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	if image.Meta().Key != a.Meta().Key {
		return image.Annotated(a.Meta()), nil
	}
	return image, nil
}
