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

var epoch = time.Unix(0, 0).UTC()

// smallestCut lets an engine unpack one layer while the next arrive, at a cost per layer that does not show.
var smallestCut int64 = 256 << 20

// layerSize returns the size at which to cut, so that even a huge image takes no more than 40 layers.
func layerSize(total int64) int64 { return max(smallestCut, total/40) }

// cutter writes a change as layers of bounded size. A file is never split, so one may exceed the bound alone.
type cutter struct {
	options Options
	fs      rootfs.FS
	layers  []cache.Blob
	diffIDs []v1.Hash

	// The layer being written.
	blob    *blobWriter
	archive *tar.Writer
	sum     digest.Digester
	size    int64
	folders map[string]bool
}

func (c *cutter) write(ctx context.Context, source []v1.Layer, ch change) error {
	return c.cut(c.writeAll(ctx, source, ch))
}

func (c *cutter) writeAll(ctx context.Context, source []v1.Layer, ch change) error {
	for _, name := range ch.deleted {
		whiteout := tar.Header{Typeflag: tar.TypeReg, ModTime: epoch}
		if err := c.add(ctx, path.Join(path.Dir(name), rootfs.WhiteoutPrefix+path.Base(name)), whiteout); err != nil {
			return err
		}
	}
	names := c.fs.Names()
	var files []*rootfs.Inode
	for _, file := range ch.written {
		if file.Children == nil {
			files = append(files, file)
		} else if err := c.add(ctx, names[file][0], file.Header); err != nil {
			return err
		}
	}
	buffer := make([]byte, copySize)
	return rootfs.EachContent(ctx, source, files, func(file *rootfs.Inode, content io.Reader) error {
		if c.size > 0 && c.size+file.Header.Size > layerSize(ch.size) {
			if err := c.cut(nil); err != nil {
				return err
			}
		}
		first := names[file][0]
		if err := c.add(ctx, first, file.Header); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(c.archive, struct{ io.Reader }{content}, buffer); err != nil {
			return err
		}
		link := file.Header
		link.Typeflag, link.Linkname, link.Size = tar.TypeLink, first, 0
		for _, other := range names[file][1:] {
			if err := c.add(ctx, other, link); err != nil {
				return err
			}
		}
		return nil
	})
}

// add writes a header, after those of the folders above it: an engine would invent their modes and owners.
func (c *cutter) add(ctx context.Context, name string, header tar.Header) (err error) {
	if c.blob == nil {
		if c.blob, err = c.options.newBlob(ctx); err != nil {
			return err
		}
		c.sum, c.folders = digest.SHA256.Digester(), map[string]bool{".": true}
		c.archive = tar.NewWriter(io.MultiWriter(c.blob, c.sum.Hash()))
	}
	if c.folders[name] {
		return nil
	}
	if dir := path.Dir(name); !c.folders[dir] {
		if err := c.add(ctx, dir, c.fs.Find(dir).Header); err != nil {
			return err
		}
	}
	if header.Name = name; header.Typeflag == tar.TypeDir {
		header.Name, c.folders[name] = name+"/", true
	}
	c.size += header.Size
	return c.archive.WriteHeader(&header)
}

// cut ends the layer being written. It returns the error of the writing, if there was one.
func (c *cutter) cut(writing error) error {
	if c.blob == nil {
		return writing
	}
	if writing == nil {
		writing = c.archive.Close()
	}
	blob, err := c.blob.finish(writing)
	if c.blob, c.size = nil, 0; err == nil {
		c.layers, c.diffIDs = append(c.layers, c.options.settle(blob)), append(c.diffIDs, hashOf(c.sum))
	}
	return err
}
