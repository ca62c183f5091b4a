// Package lazy gives an engine an image whose files are fetched as a job reads them. It serves them through FUSE, over
// the folder of a stub image's only layer, and checks each chunk against the layer's table of contents first.
package lazy

import (
	"archive/tar"
	"context"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// Options says where an image comes from and where what is fetched is kept.
type Options struct {
	Registry Registry
	Folder   Folder
	Patience time.Duration // with a registry that is away in the middle of a job
}

// Image is the files of a manifest. It is safe for concurrent use.
type Image struct {
	fetcher
	layers []*layer
	files  rootfs.FS
	nodes  []*node // by inode number
	byFile map[*rootfs.Inode]*node
	stop   context.CancelFunc
	need   func(*block) error

	readsMu sync.Mutex
	reads   Reads
}

// node is a file, by whichever of its names.
type node struct {
	*rootfs.Inode
	number  uint64
	name    string
	links   uint32
	extents []extent
	listing []string // of a folder
}

// Open reads the tables of contents of a manifest's layers. The image outlasts the context, until it is closed.
func Open(ctx context.Context, manifest *cache.Image, options Options) (*Image, error) {
	image := &Image{
		fetcher: fetcher{registry: options.Registry, patience: options.Patience},
		layers:  make([]*layer, len(manifest.Layers)), byFile: map[*rootfs.Inode]*node{}, stop: func() {},
	}
	stack, extents := make([]rootfs.Layer, len(manifest.Layers)), make([][][]extent, len(manifest.Layers))
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(connections)
	for n, blob := range manifest.Layers {
		reads.Go(func() error {
			files, err := options.Folder.contents(reading, options.Registry, blob)
			if err != nil {
				return err
			}
			for i, file := range files {
				if added := stack[n].Add(file.Header, rootfs.Position{Layer: n, Entry: i}); added != nil {
					added.Header.ModTime = file.Header.ModTime // To the nanosecond, as an engine sets it.
				}
			}
			image.layers[n] = &layer{Blob: blob}
			extents[n] = image.layers[n].lay(files)
			image.layers[n].file, err = options.Folder.open(blob.Digest.Hex)
			return err
		})
	}
	err := reads.Wait()
	if err == nil {
		image.files, err = rootfs.Stack(stack)
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	image.number(extents)
	ctx, image.stop = context.WithCancel(context.WithoutCancel(ctx))
	image.need = func(b *block) error { return image.fetcher.need(ctx, b) }
	image.start(ctx, image.liveBlocks())
	return image, nil
}

// number gives each file its node. FUSE has the root at 1.
func (i *Image) number(extents [][][]extent) {
	i.nodes = []*node{nil}
	add := func(name string, file *rootfs.Inode) {
		if i.byFile[file] == nil {
			n := &node{Inode: file, number: uint64(len(i.nodes)), name: name, listing: slices.Sorted(maps.Keys(file.Children))}
			if file.Header.Typeflag == tar.TypeReg {
				n.extents = extents[file.At.Layer][file.At.Entry]
			}
			i.nodes, i.byFile[file] = append(i.nodes, n), n
		}
		i.byFile[file].links++
	}
	add(".", i.files.Root)
	for name, file := range i.files.All() {
		add(name, file)
	}
}

// liveBlocks leaves out those that hold only what later layers hide.
func (i *Image) liveBlocks() (live []*block) {
	for _, n := range i.nodes[1:] {
		for _, e := range n.extents {
			e.block.live = true
		}
	}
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
	return sort.Search(len(n.extents), func(k int) bool { return n.extents[k].offset+n.extents[k].size > offset })
}

// readAt fills as much of p as the file has.
func (i *Image) readAt(n *node, p []byte, offset int64) (total int, err error) {
	for k := n.extentAt(offset); k < len(n.extents) && total < len(p); k++ {
		e := n.extents[k]
		if !e.block.read.Swap(true) {
			i.anticipate(e.block)
		}
		if !e.read.Swap(true) {
			i.note(Read{n.name, e.offset})
		}
		if err := i.need(e.block); err != nil {
			return 0, err
		}
		skip := offset + int64(total) - e.offset
		got, err := e.block.layer.file.ReadAt(p[total:min(len(p), total+int(e.size-skip))], e.at+skip)
		if total += got; err != nil {
			return 0, err
		}
	}
	return total, nil
}

// Fetched returns how many bytes have come from the registry.
func (i *Image) Fetched() int64 { return i.fetched.Load() }

// Close stops the fetching.
func (i *Image) Close() {
	i.stop()
	i.workers.Wait()
	for _, l := range i.layers {
		if l != nil {
			l.file.Close()
		}
	}
}
