package reuse

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// inlineConfig is as much of an image's config as BuildKit reads of a cache.
type inlineConfig struct {
	OS           string       `json:"os"`
	Architecture string       `json:"architecture"`
	RootFS       v1.RootFS    `json:"rootfs"`
	History      []v1.History `json:"history"`
	Records      []byte       `json:"moby.buildkit.cache.v0,omitempty"` // the JSON of a list of record
}

// record is one step of BuildKit's inline cache.
type record struct {
	Digest string    `json:"digest,omitempty"`
	Inputs [][]input `json:"inputs,omitempty"`
	// A result is all layers up to one, or else a chain of any.
	Results []result `json:"layers,omitempty"`
	Chains  []chain  `json:"chains,omitempty"`
}

type input struct {
	Selector string `json:"selector,omitempty"`
	Link     int    `json:"link"` // an index of the records
}

type result struct {
	Layer     int       `json:"layer"`
	CreatedAt time.Time `json:"createdAt"`
}

type chain struct {
	Layers    []int     `json:"layers"`
	CreatedAt time.Time `json:"createdAt"`
}

// readInline returns no records for an image that has no inline cache.
func readInline(ctx context.Context, manifest *cache.Image) (inlineConfig, []record, error) {
	var config inlineConfig
	raw, err := manifest.Config.Bytes(ctx)
	if err != nil {
		return config, nil, err
	}
	if err := json.Unmarshal(raw, &config); err != nil || config.Records == nil {
		return config, nil, err
	}
	if len(config.RootFS.DiffIDs) != len(manifest.Layers) {
		return config, nil, errors.New("a config does not list the layers of its manifest")
	}
	var records []record
	err = json.Unmarshal(config.Records, &records)
	return config, records, err
}

// allChains returns all of a record's results as chains.
func (r record) allChains() []chain {
	chains := slices.Clone(r.Chains)
	for _, top := range r.Results {
		whole := chain{CreatedAt: top.CreatedAt}
		for layer := range top.Layer + 1 {
			whole.Layers = append(whole.Layers, layer)
		}
		chains = append(chains, whole)
	}
	return chains
}
