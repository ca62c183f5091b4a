package reuse

import (
	"context"
	"encoding/json"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// Completed returns an image whose inline cache also has the layers of the steps that it took from earlier images.
// Docker's classic store leaves those out, so that every second build would start from nothing. An image that lacks
// nothing, or cannot be read, is returned as it is.
func Completed(ctx context.Context, image *cache.Image, earlier []*cache.Image) *cache.Image {
	config, records, err := readInline(ctx, image)
	if err != nil || records == nil {
		return image
	}
	changed := false
	for _, other := range earlier {
		otherConfig, otherRecords, err := readInline(ctx, other)
		if err != nil {
			continue
		}
		c := completion{
			ours:        records,
			theirs:      otherRecords,
			ourLayers:   config.RootFS.DiffIDs,
			theirLayers: otherConfig.RootFS.DiffIDs,
			same:        map[[2]int]bool{},
		}
		changed = c.fill() || changed
	}
	if !changed {
		return image
	}
	completed, err := withRecords(ctx, image, records)
	if err != nil {
		return image
	}
	return completed
}

type completion struct {
	ours, theirs           []record
	ourLayers, theirLayers []v1.Hash
	same                   map[[2]int]bool
}

// fill reports whether it has given any of our records a result.
func (c completion) fill() (changed bool) {
	for i := range c.ours {
		ours := &c.ours[i]
		for j, theirs := range c.theirs {
			for _, chain := range theirs.allChains() {
				if ours.Results == nil && ours.Chains == nil && c.startsOurs(chain) && c.isSame(i, j) {
					ours.Results = []result{{Layer: len(chain.Layers) - 1, CreatedAt: chain.CreatedAt}}
					changed = true
				}
			}
		}
	}
	return changed
}

func (c completion) startsOurs(theirs chain) bool {
	for n, layer := range theirs.Layers {
		if n >= len(c.ourLayers) || layer < 0 || layer >= len(c.theirLayers) || c.theirLayers[layer] != c.ourLayers[n] {
			return false
		}
	}
	return len(theirs.Layers) > 0
}

// isSame matches two steps as BuildKit does: the same operation, and for each input one key in common.
func (c completion) isSame(i, j int) bool {
	if i < 0 || i >= len(c.ours) || j < 0 || j >= len(c.theirs) || c.ours[i].Digest != c.theirs[j].Digest {
		return false
	}
	pair := [2]int{i, j}
	if same, known := c.same[pair]; known {
		return same
	}
	c.same[pair] = false // This ends a cycle.
	c.same[pair] = slices.EqualFunc(c.ours[i].Inputs, c.theirs[j].Inputs, c.shareAKey)
	return c.same[pair]
}

func (c completion) shareAKey(ours, theirs []input) bool {
	for _, a := range ours {
		for _, b := range theirs {
			if a.Selector == b.Selector && c.isSame(a.Link, b.Link) {
				return true
			}
		}
	}
	return false
}

// withRecords edits the raw config, so that the fields which we do not know stay.
func withRecords(ctx context.Context, image *cache.Image, records []record) (*cache.Image, error) {
	raw, err := image.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, err
	}
	// All of this was JSON.
	text, _ := json.Marshal(records)
	fields["moby.buildkit.cache.v0"], _ = json.Marshal(text)
	raw, _ = json.Marshal(fields)
	completed := *image
	completed.Config = cache.BytesBlob(image.Config.MediaType, raw)
	return completed.Sealed(), nil
}
