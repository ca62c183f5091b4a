package engine

import (
	"context"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// In a pull, Docker's classic store recognises a layer only by the digest of a blob that it has pulled or pushed.
// So it fetches again every layer that it has built or loaded. In a load it goes by the config's diff IDs, and opens
// a layer's file only if it lacks the layer. This file uses that to send it only the upper layers.
//
// containerd's store goes by diff IDs in a pull too, and needs none of this.

// maxNeedlessShare is how much a pull may fetch needlessly, as a share of what the engine lacks. Up to that a pull
// is the faster way, because a load unpacks nothing until all has arrived.
const maxNeedlessShare = 0.10

// probe returns how many of an image's lowest layers the engine holds, by loading an archive with no layers:
// the engine's error names the first that it lacks. If it lacks none, the image is now loaded and tagged.
//
// Unlike a search of the engine's images, this takes one request, and also finds layers that only the build cache
// holds. If the engine fails in any other way, it counts as holding none.
func (e *Engine) probe(ctx context.Context, ref cache.Ref, image *cache.Image) (held int, loaded bool) {
	layers := len(image.Layers)
	if layers == 0 {
		return 0, false
	}
	err := e.loadPartial(ctx, ref, image, layers)
	if err == nil {
		return layers, true
	}
	held, _ = missedLayer(err, layers)
	return held, false
}

// loadAbove is Load for an engine that holds the image's lowest layers.
func (e *Engine) loadAbove(ctx context.Context, ref cache.Ref, image *cache.Image, held int, dir string) error {
	if held == 0 {
		return e.Load(ctx, ref, image, dir)
	}
	converted, err := e.compatible(ctx, image)
	if err != nil {
		return err
	}
	if err := fillInSizes(ctx, converted.Layers[held:], dir); err != nil {
		return err
	}
	err = e.loadPartial(ctx, ref, converted, held)
	if err == nil {
		return nil
	}
	if stillHeld, ok := missedLayer(err, held); ok {
		// Someone has removed a layer since the probe.
		return e.loadAbove(ctx, ref, image, stillHeld, dir)
	}
	return err
}

func (e *Engine) loadPartial(ctx context.Context, ref cache.Ref, image *cache.Image, omit int) error {
	return e.loadArchive(ctx, func(w io.Writer) error {
		return cache.WritePartialArchive(ctx, w, ref, image, omit)
	})
}

// missedLayer returns the lowest of a partial archive's omitted layers that the engine's error names.
func missedLayer(err error, omitted int) (n int, ok bool) {
	for n := range omitted {
		if strings.Contains(err.Error(), cache.OmittedLayerPath(n)) {
			return n, true
		}
	}
	return 0, false
}

// layersToRefuse returns the positions of the held layers for which it pays to give up a pull and load instead.
// An engine that asks for one layer goes on to ask for all above it, so those count towards its cost.
func layersToRefuse(layers []cache.Blob, held int) []int {
	needed := map[v1.Hash]bool{}
	var neededSize int64
	for _, layer := range layers[held:] {
		needed[layer.Digest] = true
		neededSize += layer.Size
	}

	var refuse []int
	var needlessSize int64
	for n, layer := range slices.Backward(layers[:held]) {
		if needed[layer.Digest] {
			continue // The image has the same blob again higher up.
		}
		needlessSize += layer.Size
		if float64(needlessSize) > maxNeedlessShare*float64(neededSize) {
			refuse = append(refuse, n)
		}
	}
	return refuse
}
