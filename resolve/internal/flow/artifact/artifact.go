// Package artifact describes an image that exists somewhere. It knows nothing of what is wanted, or of where an
// image goes next.
package artifact

import (
	"context"
	"slices"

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

// Unpacked is an artifact of one platform whose layers are cheaper to read as they were built than through Open.
type Unpacked interface{ Image() PlatformImage }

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

// Images returns the image of each platform.
func Images(ctx context.Context, a Artifact) ([]PlatformImage, error) {
	if unpacked, ok := a.(Unpacked); ok {
		return []PlatformImage{unpacked.Image()}, nil
	}
	image, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	var images []PlatformImage
	for _, manifest := range image.Manifests() {
		images = append(images, Manifest{manifest})
	}
	return images, nil
}

// Covers reports whether an artifact has that many platforms. An engine holds only one of an image's.
func Covers(ctx context.Context, a Artifact, platforms int) bool {
	images, err := Images(ctx, a)
	return err == nil && len(images) >= platforms
}

// IsFor reports whether an artifact is for that platform alone.
func IsFor(ctx context.Context, a Artifact, platform string) bool {
	images, err := Images(ctx, a)
	if err != nil || len(images) != 1 {
		return false
	}
	outline, err := images[0].Outline(ctx)
	return err == nil && cache.PlatformName(outline.Platform) == platform
}

// EngineImage returns the reference or ID of an artifact that is in the engine.
func EngineImage(a Artifact) (string, bool) {
	unpacked, ok := a.(Unpacked)
	if !ok {
		return "", false
	}
	image, inEngine := unpacked.Image().(InEngine)
	return image.Image, inEngine
}

// CloseAll closes those that are not nil.
func CloseAll(artifacts ...Artifact) {
	for _, a := range artifacts {
		if a != nil {
			a.Close()
		}
	}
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
