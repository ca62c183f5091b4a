package pack

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/rootfs"
)

const (
	// maxUnusedShare limits the hidden files that a cold pull pays for, as a share of the visible ones.
	maxUnusedShare = 0.10
	// maxLayers leaves a child image room under overlay2's limit of 125.
	maxLayers = 100
)

// Previous is the image that a delta goes on top of.
type Previous struct {
	Image   *cache.Image
	DiffIDs []v1.Hash
	List    *List
}

// Packed is the result of Delta.
type Packed struct {
	Image  *cache.Image
	List   *List
	Afresh string // why the previous image's layers were not kept; empty if they were
}

// Delta packs an image as the layers of previous, and new ones with the files that differ. If previous is nil or
// not worth keeping, the new layers go straight on the image's lowest baseLayers.
func Delta(ctx context.Context, image v1.Image, baseLayers int, previous *Previous, options Options) (Packed, error) {
	built, err := readBuilt(image)
	if err != nil {
		return Packed{}, err
	}
	d := &delta{options: options, built: built, baseLayers: baseLayers}
	if err := d.scan(ctx); err != nil {
		return Packed{}, err
	}
	if previous == nil {
		return d.packOnBase(ctx, "there is no earlier image")
	}

	ch := changeBetween(previous.List.files, d.files, d.tree)
	if reason := d.reasonToDiscard(previous, ch); reason != "" {
		return d.packOnBase(ctx, reason)
	}
	return d.packOnPrevious(ctx, previous, ch)
}

// delta holds the state of one call of Delta.
type delta struct {
	options    Options
	built      builtImage
	baseLayers int

	// scan sets these.
	tree      rootfs.FS
	files     fileList // of tree
	baseFiles fileList // of the base's layers alone
}

// scan reads the built image's layers, to list its files and those of its base.
func (d *delta) scan(ctx context.Context) error {
	layers, err := rootfs.Scan(ctx, d.built.layers)
	if err != nil {
		return err
	}
	d.tree = rootfs.New()
	for n, layer := range layers {
		if n == d.baseLayers {
			d.baseFiles = listFiles(d.tree)
		}
		if err := d.tree.Apply(layer); err != nil {
			return err
		}
	}
	d.files = listFiles(d.tree)
	if d.baseFiles == nil {
		d.baseFiles = d.files // The build has added no layer.
	}
	return nil
}

func (d *delta) baseDiffIDs() []v1.Hash {
	return d.built.config.RootFS.DiffIDs[:d.baseLayers]
}

// reasonToDiscard says why a change should not go on top of the previous image, or returns "".
func (d *delta) reasonToDiscard(previous *Previous, ch change) string {
	if !previous.hasBase(d.baseDiffIDs()) {
		return "the base has changed"
	}
	for _, layer := range previous.Image.Layers {
		if !d.options.canReuse(layer) {
			return "the compression has changed"
		}
	}

	unused := previous.List.unusedSize + ch.hiddenSize
	if float64(unused) > maxUnusedShare*float64(ch.result.size()) {
		return fmt.Sprintf("over %.0f%% of the old layers would be unused", 100*maxUnusedShare)
	}

	newLayers := int(ch.writtenSize/layerSize(ch.writtenSize)) + 1
	if len(previous.DiffIDs)+newLayers > maxLayers {
		return fmt.Sprintf("it would have over %d layers", maxLayers)
	}
	return ""
}

// hasBase reports whether the previous image was built on exactly these layers.
func (p *Previous) hasBase(base []v1.Hash) bool {
	if p.List.baseLayers != len(base) || len(p.DiffIDs) < len(base) {
		return false
	}
	return slices.Equal(p.DiffIDs[:len(base)], base)
}

// packOnPrevious keeps all layers of the previous image.
func (d *delta) packOnPrevious(ctx context.Context, previous *Previous, ch change) (Packed, error) {
	lower := stack{diffIDs: previous.DiffIDs}
	for _, layer := range previous.Image.Layers {
		lower.blobs = append(lower.blobs, d.options.finalize(layer))
	}
	image, err := d.apply(ctx, lower, ch)
	if err != nil {
		return Packed{}, err
	}
	list := &List{
		baseLayers: d.baseLayers,
		unusedSize: previous.List.unusedSize + ch.hiddenSize,
		files:      ch.result,
	}
	return Packed{Image: image, List: list}, nil
}

// packOnBase keeps only the layers of the base.
func (d *delta) packOnBase(ctx context.Context, reason string) (Packed, error) {
	ch := changeBetween(d.baseFiles, d.files, d.tree)
	blobs, err := d.options.packLayers(ctx, d.built, d.baseLayers)
	if err != nil {
		return Packed{}, err
	}
	image, err := d.apply(ctx, stack{blobs: blobs, diffIDs: d.baseDiffIDs()}, ch)
	if err != nil {
		return Packed{}, err
	}
	list := &List{baseLayers: d.baseLayers, files: ch.result}
	return Packed{Image: image, List: list, Afresh: reason}, nil
}

// apply returns the image that has the lower layers, and the change in new layers on top.
func (d *delta) apply(ctx context.Context, lower stack, ch change) (*cache.Image, error) {
	upper, err := cutLayers(ctx, ch, d.tree, d.built.layers, d.options)
	if err != nil {
		return nil, err
	}
	rawConfig, err := d.built.configFor(slices.Concat(lower.diffIDs, upper.diffIDs), d.baseLayers)
	if err != nil {
		return nil, err
	}
	layers := slices.Concat(lower.blobs, upper.blobs)
	return d.options.manifest(rawConfig, d.built.config.Platform(), layers), nil
}
