package pack

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// maxCuts keeps even a huge image far from maxLayers.
const maxCuts = 40

// minLayerSize is small enough for an engine to unpack one layer while the next arrive, and large enough to hide
// the cost of each layer. Tests lower it.
var minLayerSize int64 = 256 << 20

// epoch is the time of what imgkey adds to an image, so that packing is reproducible.
var epoch = time.Unix(0, 0).UTC()

// layerSize returns the size at which a change of total bytes is cut into layers.
func layerSize(total int64) int64 {
	return max(minLayerSize, total/maxCuts)
}

// stack is the layers of an image, lowest first.
type stack struct {
	blobs   []cache.Blob
	diffIDs []v1.Hash
}

// A cutter writes a change as layers of bounded size. It never splits a file, so one file may exceed the bound.
type cutter struct {
	options Options
	tree    rootfs.FS
	names   map[*rootfs.Inode][]string
	maxSize int64
	buffer  []byte

	current *layerWriter // nil between layers
	layers  stack
}

// cutLayers returns new layers that hold a change. The content of tree's files is read from source.
func cutLayers(ctx context.Context, ch change, tree rootfs.FS, source []v1.Layer, options Options) (stack, error) {
	c := &cutter{
		options: options,
		tree:    tree,
		names:   tree.Names(),
		maxSize: layerSize(ch.writtenSize),
		buffer:  make([]byte, copyBufferSize),
	}
	if err := c.writeChange(ctx, ch, source); err != nil {
		if c.current != nil {
			c.current.blob.abort()
		}
		return stack{}, err
	}
	if err := c.endLayer(); err != nil {
		return stack{}, err
	}
	return c.layers, nil
}

// writeChange writes the whiteouts, then the folders, then the other files in the order in which source has them.
func (c *cutter) writeChange(ctx context.Context, ch change, source []v1.Layer) error {
	for _, name := range ch.deleted {
		whiteout := path.Join(path.Dir(name), rootfs.WhiteoutPrefix+path.Base(name))
		if err := c.writeHeader(ctx, whiteout, tar.Header{Typeflag: tar.TypeReg, ModTime: epoch}); err != nil {
			return err
		}
	}

	var files []*rootfs.Inode
	for _, file := range ch.written {
		if !isFolder(file) {
			files = append(files, file)
			continue
		}
		if err := c.writeHeader(ctx, c.names[file][0], file.Header); err != nil {
			return err
		}
	}

	return rootfs.EachContent(ctx, source, files, func(file *rootfs.Inode, content io.Reader) error {
		return c.writeFile(ctx, file, content)
	})
}

// writeFile writes a file under its first name, and its other names as hard links in the same layer.
func (c *cutter) writeFile(ctx context.Context, file *rootfs.Inode, content io.Reader) error {
	if !c.hasRoomFor(file.Header.Size) {
		if err := c.endLayer(); err != nil {
			return err
		}
	}

	names := c.names[file]
	if err := c.writeHeader(ctx, names[0], file.Header); err != nil {
		return err
	}
	if err := copyThrough(c.current.archive, content, c.buffer); err != nil {
		return err
	}

	link := file.Header
	link.Typeflag = tar.TypeLink
	link.Linkname = names[0]
	link.Size = 0
	for _, name := range names[1:] {
		if err := c.writeHeader(ctx, name, link); err != nil {
			return err
		}
	}
	return nil
}

// hasRoomFor reports whether a file fits in the current layer. Any file fits in a layer with no content.
func (c *cutter) hasRoomFor(size int64) bool {
	if c.current == nil || c.current.size == 0 {
		return true
	}
	return c.current.size+size <= c.maxSize
}

// writeHeader writes a header to the current layer, and starts one if need be.
func (c *cutter) writeHeader(ctx context.Context, name string, header tar.Header) error {
	if c.current == nil {
		blob, err := c.options.newBlobWriter(ctx)
		if err != nil {
			return err
		}
		c.current = newLayerWriter(blob, c.tree)
	}
	return c.current.writeHeader(name, header)
}

// endLayer finishes the current layer, if there is one.
func (c *cutter) endLayer() error {
	if c.current == nil {
		return nil
	}
	layer := c.current
	c.current = nil

	blob, diffID, err := layer.finish()
	if err != nil {
		return err
	}
	c.layers.blobs = append(c.layers.blobs, c.options.finalize(blob))
	c.layers.diffIDs = append(c.layers.diffIDs, diffID)
	return nil
}

// layerWriter writes files of a tree as one layer.
type layerWriter struct {
	tree     rootfs.FS
	blob     *blobWriter
	archive  *tar.Writer
	digester digest.Digester // of the tar stream
	size     int64           // of the files so far
	folders  map[string]bool // those that have been written
}

func newLayerWriter(blob *blobWriter, tree rootfs.FS) *layerWriter {
	digester := digest.SHA256.Digester()
	return &layerWriter{
		tree:     tree,
		blob:     blob,
		archive:  tar.NewWriter(io.MultiWriter(blob, digester.Hash())),
		digester: digester,
		folders:  map[string]bool{".": true},
	}
}

// writeHeader writes a header after those of its parent folders. Without them, an engine would make up the
// folders' modes and owners.
func (w *layerWriter) writeHeader(name string, header tar.Header) error {
	if w.folders[name] {
		return nil
	}
	if parent := path.Dir(name); !w.folders[parent] {
		if err := w.writeHeader(parent, w.tree.Find(parent).Header); err != nil {
			return err
		}
	}

	header.Name = name
	if header.Typeflag == tar.TypeDir {
		header.Name += "/"
		w.folders[name] = true
	}
	w.size += header.Size
	return w.archive.WriteHeader(&header)
}

// finish closes the layer, and returns its blob and its diff ID.
func (w *layerWriter) finish() (cache.Blob, v1.Hash, error) {
	if err := w.archive.Close(); err != nil {
		w.blob.abort()
		return cache.Blob{}, v1.Hash{}, err
	}
	blob, err := w.blob.finish()
	if err != nil {
		return cache.Blob{}, v1.Hash{}, err
	}
	return blob, hashOf(w.digester), nil
}
