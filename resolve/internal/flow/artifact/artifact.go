// Package artifact describes an image that exists somewhere. It knows nothing of what is wanted, or of where an
// image goes next.
package artifact

import (
	"context"
	"slices"

	"github.com/containerd/platforms"

	"github.com/imgkey/imgkey/cache"
)

// An Artifact is an image that exists. Its key is fixed when it is made or read. The caller closes it.
//
// A place may ask an artifact for one of the other interfaces here, as io.Copy asks for io.WriterTo.
type Artifact interface {
	Meta() cache.Meta
	// Open returns its manifest or index, with compressed layers.
	Open(context.Context) (*cache.Image, error)
	Close()
}

// Unpacked is an artifact whose layers are cheaper to read as they were built than through Open.
type Unpacked interface{ Parts() []Part }

// Salvager is an artifact whose layers a registry has already, and would lose when it is closed.
type Salvager interface {
	// Salvage leaves it in the registry, and returns where.
	Salvage(context.Context) (cache.Ref, bool)
}

// Retracter is an artifact that its builder has tagged in a registry already.
type Retracter interface {
	// Retract gives the tag back to what had it before.
	Retract(context.Context) error
}

// Packed is an artifact as a registry, the local store or an archive has it.
type Packed struct {
	image   *cache.Image
	meta    cache.Meta
	retract func(context.Context) error
}

// Read returns an image that is known by its own record.
func Read(image *cache.Image) Packed { return Packed{image: image, meta: image.Meta()} }

// Pushed returns an image that a build has put in a registry with no record.
func Pushed(image *cache.Image, meta cache.Meta) Packed { return Packed{image: image, meta: meta} }

// Tagged returns the artifact with the way to take back the tag that its builder has set.
func (p Packed) Tagged(retract func(context.Context) error) Packed {
	p.retract = retract
	return p
}

// Retract implements Retracter.
func (p Packed) Retract(ctx context.Context) error {
	if p.retract == nil {
		return nil
	}
	return p.retract(ctx)
}

// Meta implements Artifact.
func (p Packed) Meta() cache.Meta { return p.meta }

// Open implements Artifact.
func (p Packed) Open(context.Context) (*cache.Image, error) { return p.image, nil }

// Close implements Artifact.
func (Packed) Close() {}

// Address returns the reference, by digest, of an artifact that is in a registry.
func Address(a Artifact) (cache.Ref, bool) {
	p, packed := a.(Packed)
	if !packed {
		return cache.Ref{}, false
	}
	repo := p.image.Manifests()[0].Config.Repo
	return cache.Ref{Repo: repo}.At(p.image.Digest()), repo != ""
}

// PartsOf returns the image of each platform.
func PartsOf(ctx context.Context, a Artifact) (parts []Part, err error) {
	if unpacked, ok := a.(Unpacked); ok {
		return unpacked.Parts(), nil
	}
	image, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	for _, manifest := range image.Manifests() {
		parts = append(parts, Manifest{manifest})
	}
	return parts, nil
}

// Covers reports whether an artifact has that many platforms. An engine holds only one of an image's.
func Covers(ctx context.Context, a Artifact, platforms int) bool {
	parts, err := PartsOf(ctx, a)
	return err == nil && len(parts) >= platforms
}

// IsFor reports whether an artifact is for that platform alone.
func IsFor(ctx context.Context, a Artifact, platform string) bool {
	parts, err := PartsOf(ctx, a)
	if err != nil || len(parts) != 1 {
		return false
	}
	outline, err := parts[0].Outline(ctx)
	return err == nil && platforms.Format(platforms.Normalize(platforms.Platform{
		OS: outline.Platform.OS, Architecture: outline.Platform.Architecture, Variant: outline.Platform.Variant,
	})) == platform
}

// EngineImage returns the reference or ID of an artifact that is one image in the engine.
func EngineImage(a Artifact) (string, bool) {
	if unpacked, ok := a.(Unpacked); ok && len(unpacked.Parts()) == 1 {
		part, inEngine := unpacked.Parts()[0].(InEngine)
		return part.Image, inEngine
	}
	return "", false
}

// Cleanup is what must be undone when an artifact is closed.
type Cleanup []func()

// Add notes one more thing to undo.
func (c *Cleanup) Add(undo func()) { *c = append(*c, undo) }

// Run undoes all, the latest first.
func (c *Cleanup) Run() {
	for _, undo := range slices.Backward(*c) {
		undo()
	}
	*c = nil
}
