package reuse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// WithAllSteps adds to the entries of a build cache one that has the steps of the image and of all its stages.
//
// The builder could be given each of those. But the image knows of the stages' steps too, without their layers, and of
// two caches that know a step BuildKit asks only one, at random.
func WithAllSteps(ctx context.Context, entries []*cache.Image, image *cache.Image) ([]*cache.Image, error) {
	stages := slices.DeleteFunc(slices.Clone(entries), func(entry *cache.Image) bool {
		_, isStage := entry.Annotations[annotationStage]
		return !isStage
	})
	if len(stages) == 0 {
		return entries, nil
	}
	m := merger{config: inlineConfig{RootFS: v1.RootFS{Type: "layers"}}, indexOf: map[string]int{}}
	for _, manifest := range append([]*cache.Image{image}, stages...) {
		if err := m.add(ctx, manifest); err != nil {
			return nil, err
		}
	}
	m.config.Records, _ = json.Marshal(m.records) // They were JSON.
	config, _ := json.Marshal(m.config)
	all := &cache.Image{
		MediaType: types.OCIManifestSchema1,
		Config:    cache.BytesBlob(types.OCIConfigJSON, config),
		Layers:    m.layers,
	}
	return append(slices.Clone(entries), annotated(all, annotationSteps, "all")), nil
}

type merger struct {
	config  inlineConfig
	layers  []cache.Blob
	records []record
	indexOf map[string]int // of each record, by its digest and inputs
}

func (m *merger) add(ctx context.Context, manifest *cache.Image) error {
	config, records, err := readInline(ctx, manifest)
	if err != nil || records == nil { // A delta has none.
		return err
	}
	m.config.OS = config.OS
	m.config.Architecture = config.Architecture
	firstLayer := len(m.layers)
	m.addLayers(manifest.Layers, config)
	source := &source{records: records, firstLayer: firstLayer, moved: map[int]int{}}
	for n := range records {
		if _, err := m.addRecord(source, n); err != nil {
			return err
		}
	}
	return nil
}

// source is one of the caches that are merged.
type source struct {
	records    []record
	firstLayer int
	moved      map[int]int // where each record has gone, or -1 while its inputs go
}

// addRecord joins a record with the one that is there already for the same step, since BuildKit would let one of the
// two hide the other. It returns the record's new index.
func (m *merger) addRecord(from *source, n int) (int, error) {
	if moved, seen := from.moved[n]; moved < 0 || n < 0 || n >= len(from.records) {
		return 0, errors.New("a stage's steps are not linked as BuildKit links them")
	} else if seen {
		return moved, nil
	}
	from.moved[n] = -1
	r := from.records[n]
	for _, links := range r.Inputs {
		for i, link := range links {
			moved, err := m.addRecord(from, link.Link)
			if err != nil {
				return 0, err
			}
			links[i].Link = moved
		}
	}
	id := fmt.Sprint(r.Digest, r.Inputs)
	if _, known := m.indexOf[id]; !known {
		m.indexOf[id] = len(m.records)
		m.records = append(m.records, record{Digest: r.Digest, Inputs: r.Inputs})
	}
	from.moved[n] = m.indexOf[id]
	if kept := &m.records[m.indexOf[id]]; kept.Results == nil && kept.Chains == nil {
		kept.Results, kept.Chains = r.resultsAbove(from.firstLayer)
	}
	return from.moved[n], nil
}

// addLayers gives each layer one entry in the history, from which BuildKit takes its age.
func (m *merger) addLayers(layers []cache.Blob, config inlineConfig) {
	history := slices.DeleteFunc(config.History, func(step v1.History) bool { return step.EmptyLayer })
	history = append(history, make([]v1.History, len(layers))...)
	for i, layer := range layers {
		if layer.MediaType == types.DockerLayer {
			layer.MediaType = types.OCILayer
		}
		m.layers = append(m.layers, layer)
		m.config.RootFS.DiffIDs = append(m.config.RootFS.DiffIDs, config.RootFS.DiffIDs[i])
		m.config.History = append(m.config.History, history[i])
	}
}

// resultsAbove returns the record's results for a place above that many other layers.
func (r record) resultsAbove(layers int) ([]result, []chain) {
	if layers == 0 {
		return r.Results, r.Chains // Docker 20.10 knows no chains, and can still use these.
	}
	r.Chains = r.allChains()
	for _, c := range r.Chains {
		for i := range c.Layers {
			c.Layers[i] += layers
		}
	}
	return nil, r.Chains
}
