package artifact

import (
	"context"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/pack"
)

// A Part is the image of one platform, before it is packed.
type Part interface {
	Outline(context.Context) (Outline, error)
	// Read returns the layers as tar streams, and offers to options those that it has compressed. With asBuilt, it
	// may give options each layer to compress as it passes by.
	Read(ctx context.Context, options pack.Options, asBuilt bool) (v1.Image, error)
}

// Outline is what can be known of a part before its layers are read.
type Outline struct {
	Platform v1.Platform
	DiffIDs  []v1.Hash
	Steps    []string // its history, which anyone who has the image can read
}

func outlineOf(config *v1.ConfigFile, err error) (Outline, error) {
	if err != nil {
		return Outline{}, err
	}
	outline := Outline{Platform: v1.Platform{OS: config.OS, Architecture: config.Architecture, Variant: config.Variant}, DiffIDs: config.RootFS.DiffIDs}
	for _, step := range config.History {
		outline.Steps = append(outline.Steps, step.CreatedBy)
	}
	return outline, nil
}

// Manifest is a part that is packed already.
type Manifest struct{ *cache.Image }

// Outline implements Part.
func (m Manifest) Outline(ctx context.Context) (Outline, error) { return outlineOf(m.ConfigFile(ctx)) }

// Read implements Part.
func (m Manifest) Read(ctx context.Context, options pack.Options, _ bool) (v1.Image, error) {
	return m.offering(ctx, options, func(layer cache.Blob) bool { return layer.Compression() != "" })
}

func (m Manifest) offering(ctx context.Context, options pack.Options, offer func(cache.Blob) bool) (v1.Image, error) {
	config, err := m.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	for i, layer := range m.Layers {
		if options.Known != nil && offer(layer) {
			options.Offer(config.RootFS.DiffIDs[i], layer)
		}
	}
	return m.Unpacked(ctx)
}

// OnDisk is a part that a builder has left in a folder.
type OnDisk struct {
	Image      v1.Image
	Compressed bool
	Statements []Statement
}

// Statement is an in-toto statement about an image, such as its SBOM.
type Statement = []byte

// Outline implements Part.
func (d OnDisk) Outline(context.Context) (Outline, error) { return outlineOf(d.Image.ConfigFile()) }

// Read implements Part.
func (d OnDisk) Read(_ context.Context, options pack.Options, _ bool) (v1.Image, error) {
	if !d.Compressed || options.Known == nil {
		return d.Image, nil
	}
	known := map[v1.Hash]cache.Blob{}
	err := pack.AddKnown(known, d.Image)
	for diffID, layer := range known {
		options.Offer(diffID, layer)
	}
	return d.Image, err
}

// InEngine is a part that the engine holds.
type InEngine struct {
	Engine *engine.Engine
	Image  string // a reference or an ID
}

// Outline implements Part.
func (e InEngine) Outline(ctx context.Context) (Outline, error) {
	details, err := e.Engine.Inspect(ctx, e.Image)
	if err != nil {
		return Outline{}, fmt.Errorf("finding %s in the engine: %s", e.Image, err.Error()) // It is no miss.
	}
	steps, err := e.Engine.Steps(ctx, e.Image)
	return Outline{details.Platform, details.DiffIDs, steps}, err
}

// Read implements Part.
func (e InEngine) Read(ctx context.Context, options pack.Options, asBuilt bool) (v1.Image, error) {
	var take engine.Take
	if asBuilt {
		take = options.Layer
	}
	saved, err := e.Engine.Save(ctx, e.Image, options.Dir, take)
	if err != nil {
		return nil, err
	}
	// containerd's store has what a script builds as gzip, whatever the image asks for.
	return Manifest{saved}.offering(ctx, options, func(layer cache.Blob) bool { return layer.Compression() == options.Compression })
}
