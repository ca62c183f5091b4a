package pack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/rootfs"
)

const (
	// maxDeadShare is how much a cold pull may pay for hidden files, as a share of the live ones.
	maxDeadShare = 0.10
	// maxLayers leaves a child image room under overlay2's limit of 125.
	maxLayers = 100
)

// Previous is the image that a delta goes on top of.
type Previous struct {
	Image   *cache.Image
	DiffIDs []v1.Hash
	List    *List
}

// Packed is the outcome of Delta.
type Packed struct {
	Image  *cache.Image
	List   *List
	Afresh string // why the previous image's layers were not kept; empty if they were
}

// change is what a new layer must hold to turn one file system into another.
type change struct {
	deleted []string
	written []*rootfs.Inode
	size    int64             // of the written files
	hidden  int64             // of the files that it deletes or replaces
	result  map[string]listed // with the mtimes that the files will really have
}

// Delta packs an image as the layers of previous and new ones with the files that differ. With no previous
// image, or when that would leave too much dead weight, the new layers go straight on the first baseLayers.
func Delta(ctx context.Context, image v1.Image, baseLayers int, previous *Previous, options Options) (Packed, error) {
	b, err := open(image)
	if err != nil {
		return Packed{}, err
	}
	scans, err := rootfs.Scan(ctx, b.layers)
	if err != nil {
		return Packed{}, err
	}
	fs := rootfs.New()
	var base map[string]listed
	for n, layer := range scans {
		if n == baseLayers {
			base = listOf(fs)
		}
		if err := fs.Apply(layer); err != nil {
			return Packed{}, err
		}
	}
	target := listOf(fs)
	if base == nil {
		base = target
	}

	var (
		packed  = Packed{List: &List{baseLayers: baseLayers}, Afresh: "there is no earlier image"}
		diffIDs = slices.Clone(b.config.RootFS.DiffIDs[:baseLayers])
		layers  []cache.Blob
		c       change
	)
	if previous != nil {
		c = changeFrom(fs, previous.List.files, target)
		packed.Afresh = previous.unfit(diffIDs, c, options)
	}
	if packed.Afresh == "" {
		packed.List.dead, diffIDs = previous.List.dead+c.hidden, slices.Clone(previous.DiffIDs)
		for _, layer := range previous.Image.Layers {
			layers = append(layers, options.settle(layer))
		}
	} else {
		c = changeFrom(fs, base, target)
		if layers, err = options.compressLayers(ctx, b, baseLayers); err != nil {
			return Packed{}, err
		}
	}
	cutter := &cutter{options: options, fs: fs, layers: layers, diffIDs: diffIDs}
	if err := cutter.write(ctx, b.layers, c); err != nil {
		return Packed{}, err
	}
	raw, err := b.withLayers(cutter.diffIDs, baseLayers)
	packed.Image, packed.List.files = options.manifest(raw, b.config, cutter.layers), c.result
	return packed, err
}

// unfit says why a change should not go on top of the previous image, or nothing.
func (p *Previous) unfit(base []v1.Hash, c change, options Options) string {
	var live int64
	for _, file := range c.result {
		live += file.size
	}
	switch dead := p.List.dead + c.hidden; {
	case p.List.baseLayers != len(base) || len(p.DiffIDs) < len(base) || !slices.Equal(p.DiffIDs[:len(base)], base):
		return "the base has changed"
	case slices.ContainsFunc(p.Image.Layers, func(layer cache.Blob) bool { return !options.accepts(layer) }):
		return "the compression has changed"
	case float64(dead) > maxDeadShare*float64(live):
		return fmt.Sprintf("over %.0f%% of its bytes would be dead", 100*maxDeadShare)
	case len(p.DiffIDs)+int(c.size/layerSize(c.size))+1 > maxLayers:
		return fmt.Sprintf("it would have over %d layers", maxLayers)
	}
	return ""
}

// changeFrom compares the file system, of which target is the list, with a lower one.
func changeFrom(r rootfs.FS, lower, target map[string]listed) change {
	c := change{result: maps.Clone(target)}
	compiled, names := compiledTimesOf(r), r.Names()
	for name, file := range r.All() {
		if names[file][0] != name {
			continue
		}
		differs := func(name string) bool {
			old := lower[name]
			return old.signature != target[name].signature || compiled.tellApart(name, old.mtime, target[name].mtime)
		}
		written := slices.ContainsFunc(names[file], differs)
		if written {
			c.written, c.size = append(c.written, file), c.size+file.Header.Size
		}
		for _, name := range names[file] {
			if written {
				c.hidden += lower[name].size
			} else {
				c.result[name] = lower[name]
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lower)) {
		if _, stays := target[name]; !stays {
			c.hidden += lower[name].size
			// What is below a folder that goes, or that is now a file, needs no entry of its own.
			if parent := r.Find(path.Dir(name)); parent != nil && parent.Children != nil {
				c.deleted = append(c.deleted, name)
			}
		}
	}
	return c
}

// withLayers returns the config for other layers. The history keeps the build's steps, as steps without a layer.
// It edits the JSON in place, so that fields unknown to us survive.
func (b built) withLayers(diffIDs []v1.Hash, baseLayers int) (raw []byte, err error) {
	var history, steps []v1.History
	inBase := 0
	for _, step := range b.config.History {
		if inBase == baseLayers {
			step.EmptyLayer = true
			steps = append(steps, step)
		} else if history = append(history, step); !step.EmptyLayer {
			inBase++
		}
	}
	for _, diffID := range diffIDs[inBase:] {
		history = append(history, v1.History{CreatedBy: "imgkey layer " + diffID.String(), Created: v1.Time{Time: epoch}})
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(b.raw, &fields); err != nil {
		return nil, err
	}
	if fields["history"], err = json.Marshal(append(history, steps...)); err != nil {
		return nil, err
	}
	if fields["rootfs"], err = json.Marshal(v1.RootFS{Type: "layers", DiffIDs: append([]v1.Hash{}, diffIDs...)}); err != nil {
		return nil, err
	}
	delete(fields, "moby.buildkit.cache.v0") // An inline cache points at the layers as built.
	return json.Marshal(fields)
}
