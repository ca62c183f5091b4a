// Package lazy gives the files of an image that is in a registry, and fetches each as it is read. It checks every
// chunk against the layer's table of contents first. It knows nothing of engines.
package lazy

import (
	"archive/tar"
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// Options says where an image comes from, and where what is fetched is kept.
type Options struct {
	Registry Registry
	Folder   Folder
	Quota    *Quota
	Patience time.Duration // with a registry that is away in the middle of a job
}

// Image is the files of a manifest. It is safe for concurrent use.
type Image struct {
	layers  []*layer
	files   rootfs.FS
	nodes   []*node // by inode number
	byFile  map[*rootfs.Inode]*node
	fetcher *fetcher
	reads   readLog
}

// node is a file, by whichever of its names.
type node struct {
	*rootfs.Inode
	number  uint64
	name    string
	links   uint32
	extents []extent // of a regular file
	listing []string // of a folder
}

// IsPrepared reports whether every layer of a manifest has been packed for a lazy start.
func IsPrepared(manifest *cache.Image) bool {
	return !slices.ContainsFunc(manifest.Layers, func(layer cache.Blob) bool { return !chunked.Is(layer.Annotations) })
}

// Open reads the tables of contents of a manifest's layers. The image outlasts the context, until it is closed.
func Open(ctx context.Context, manifest *cache.Image, options Options) (*Image, error) {
	image := &Image{
		layers: make([]*layer, len(manifest.Layers)),
		byFile: map[*rootfs.Inode]*node{},
	}
	if err := image.load(ctx, manifest, options); err != nil {
		image.closeLayers()
		return nil, err
	}
	image.fetcher = startFetcher(context.WithoutCancel(ctx), options, image.liveBlocks())
	return image, nil
}

func (i *Image) load(ctx context.Context, manifest *cache.Image, options Options) error {
	stack := make([]rootfs.Layer, len(manifest.Layers))
	extents := make([][][]extent, len(manifest.Layers)) // by layer and entry
	tables, ctx := errgroup.WithContext(ctx)
	tables.SetLimit(connections)
	for n, blob := range manifest.Layers {
		tables.Go(func() error {
			files, err := options.Folder.table(ctx, options.Registry, blob)
			if err != nil {
				return err
			}
			stack[n] = outline(files, n)
			i.layers[n] = &layer{Blob: blob}
			extents[n] = i.layers[n].lay(files)
			i.layers[n].file, err = options.Folder.openContent(blob)
			return err
		})
	}
	if err := tables.Wait(); err != nil {
		return err
	}

	files, links, err := rootfs.StackCounting(stack)
	if err != nil {
		return err
	}
	i.files = files
	i.nodes = []*node{nil} // FUSE has the root at 1.
	i.addNode(".", files.Root, links, extents)
	for name, file := range files.All() {
		i.addNode(name, file, links, extents)
	}
	return nil
}

// outline returns the layer that has index n, without its content.
func outline(files []chunked.File, n int) rootfs.Layer {
	var layer rootfs.Layer
	for entry, file := range files {
		if added := layer.Add(file.Header, rootfs.Position{Layer: n, Entry: entry}); added != nil {
			added.Header.ModTime = file.Header.ModTime // To the nanosecond, as an engine sets it.
		}
	}
	return layer
}

func (i *Image) addNode(name string, file *rootfs.Inode, links rootfs.LinkCounts, extents [][][]extent) {
	if i.byFile[file] != nil {
		return // It has another name.
	}
	n := &node{
		Inode:   file,
		number:  uint64(len(i.nodes)),
		name:    name,
		links:   links.Of(file),
		listing: slices.Sorted(maps.Keys(file.Children)),
	}
	if file.Header.Typeflag == tar.TypeReg {
		n.extents = extents[file.At.Layer][file.At.Entry]
	}
	i.nodes = append(i.nodes, n)
	i.byFile[file] = n
}

// liveBlocks marks and returns the blocks that hold a file which no later layer hides.
func (i *Image) liveBlocks() []*block {
	for _, n := range i.nodes[1:] {
		for k := range n.extents {
			n.extents[k].block.live = true
		}
	}
	var live []*block
	for _, l := range i.layers {
		for _, b := range l.blocks {
			if b.live {
				live = append(live, b)
			}
		}
	}
	return live
}

// extentAt returns the index of the extent that holds an offset, or the number of extents past the end.
func (n *node) extentAt(offset int64) int {
	return sort.Search(len(n.extents), func(k int) bool { return n.extents[k].end() > offset })
}

// readAt fills as much of p as the file has, and returns how much that is.
func (i *Image) readAt(n *node, p []byte, offset int64) (int, error) {
	total := 0
	for k := n.extentAt(offset); k < len(n.extents) && total < len(p); k++ {
		e := &n.extents[k]
		i.noteRead(n, e)

		skip := offset + int64(total) - e.offset
		size := min(len(p)-total, int(e.size-skip))
		if err := i.fetcher.read(e.block, p[total:total+size], e.inBlock+skip); err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// Distrust has what is on disk checked again when it is next read, since anything may have happened to it.
func (i *Image) Distrust() {
	for _, l := range i.layers {
		for _, b := range l.blocks {
			b.onDisk.Store(false)
		}
	}
}

// Fetched returns how many bytes of content have come from the registry.
func (i *Image) Fetched() int64 {
	return i.fetcher.fetched.Load()
}

// Close stops the fetching.
func (i *Image) Close() {
	i.fetcher.stop()
	i.closeLayers()
}

func (i *Image) closeLayers() {
	for _, l := range i.layers {
		if l != nil {
			l.file.Close()
		}
	}
}
