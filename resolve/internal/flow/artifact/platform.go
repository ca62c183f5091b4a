package artifact

import (
	"context"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/pack"
)

// A PlatformImage is the image of one platform, before it is packed.
type PlatformImage interface {
	Outline(context.Context) (Outline, error)
	// Read returns the layers as tar streams, and offers to options those that it has compressed. With asBuilt, it
	// may give options each layer to compress as it passes by.
	Read(ctx context.Context, options pack.Options, asBuilt bool) (v1.Image, error)
}

// Outline is what can be known of an image before its layers are read.
type Outline struct {
	Platform v1.Platform
	DiffIDs  []v1.Hash
	Steps    []Step // its history, which anyone who has the image can read
}

// Step is one entry of an image's history.
type Step = engine.Step

func outlineOf(config *v1.ConfigFile) Outline {
	outline := Outline{
		Platform: v1.Platform{OS: config.OS, Architecture: config.Architecture, Variant: config.Variant},
		DiffIDs:  config.RootFS.DiffIDs,
	}
	for _, step := range config.History {
		outline.Steps = append(outline.Steps, Step{Command: step.CreatedBy, Created: step.Created.Time})
	}
	return outline
}

// Manifest is an image that is packed already.
type Manifest struct{ *cache.Image }

// Outline implements PlatformImage.
func (m Manifest) Outline(ctx context.Context) (Outline, error) {
	config, err := m.ConfigFile(ctx)
	if err != nil {
		return Outline{}, err
	}
	return outlineOf(config), nil
}

// Read implements PlatformImage.
func (m Manifest) Read(ctx context.Context, options pack.Options, _ bool) (v1.Image, error) {
	return m.readOffering(ctx, options, func(layer cache.Blob) bool { return layer.Compression() != "" })
}

func (m Manifest) readOffering(
	ctx context.Context, options pack.Options, fits func(cache.Blob) bool,
) (v1.Image, error) {
	config, err := m.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	for i, layer := range m.Layers {
		if options.Known != nil && fits(layer) {
			options.Offer(config.RootFS.DiffIDs[i], layer)
		}
	}
	return m.Unpacked(ctx)
}

// OnDisk is an image that a builder has left in a folder.
type OnDisk struct {
	Image      v1.Image
	Compressed bool
	Statements []Statement
}

// Statement is an in-toto statement about an image, such as its SBOM.
type Statement = []byte

// Outline implements PlatformImage.
func (d OnDisk) Outline(context.Context) (Outline, error) {
	config, err := d.Image.ConfigFile()
	if err != nil {
		return Outline{}, err
	}
	return outlineOf(config), nil
}

// Read implements PlatformImage.
func (d OnDisk) Read(_ context.Context, options pack.Options, _ bool) (v1.Image, error) {
	if !d.Compressed || options.Known == nil {
		return d.Image, nil
	}
	known := map[v1.Hash]cache.Blob{}
	if err := pack.AddKnown(known, d.Image); err != nil {
		return nil, err
	}
	for diffID, layer := range known {
		options.Offer(diffID, layer)
	}
	return d.Image, nil
}

// InEngine is an image that the engine holds.
type InEngine struct {
	Engine *engine.Engine
	Image  string // a reference or an ID
}

// Outline implements PlatformImage.
func (e InEngine) Outline(ctx context.Context) (Outline, error) {
	details, err := e.Engine.Inspect(ctx, e.Image)
	if err != nil {
		// The error is not wrapped, since its "not found" must not pass for a miss.
		return Outline{}, fmt.Errorf("finding %s in the engine: %s", e.Image, err.Error())
	}
	steps, err := e.Engine.Steps(ctx, e.Image)
	if err != nil {
		return Outline{}, err
	}
	return Outline{Platform: details.Platform, DiffIDs: details.DiffIDs, Steps: steps}, nil
}

// Read implements PlatformImage.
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
	asAsked := func(layer cache.Blob) bool { return layer.Compression() == options.Compression }
	return Manifest{saved}.readOffering(ctx, options, asAsked)
}
