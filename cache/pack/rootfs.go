package pack

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A layer deletes a file of those below it with an empty file of this prefix, and all of a folder with the marker.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// inode is a file of a root file system. The paths that are hard links to each other share one.
type inode struct {
	header     tar.Header // without a name
	digest     [sha256.Size]byte
	at         position // of its content
	compiledAt int64    // of a .pyc: the mtime that its source must have, or 0
	children   map[string]*inode
}

// position is the place of an entry in a list of layers.
type position struct{ layer, entry int }

// rootFS is the file system that a stack of layers makes. It holds no content.
type rootFS struct{ root *inode }

func newRootFS() rootFS { return rootFS{impliedFolder()} }

func impliedFolder() *inode {
	return &inode{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)}, children: map[string]*inode{}}
}

// cleanName makes an entry's name relative to the root, above which it cannot climb.
func cleanName(name string) string { return path.Join(".", path.Clean("/"+name)) }

func (r rootFS) find(name string) *inode {
	if name == "." {
		return r.root
	}
	if parent := r.find(path.Dir(name)); parent != nil {
		return parent.children[path.Base(name)]
	}
	return nil
}

// folder returns the folder at name, putting one in the place of whatever else is there.
func (r rootFS) folder(name string) *inode {
	if name == "." {
		return r.root
	}
	parent, base := r.folder(path.Dir(name)), path.Base(name)
	if child := parent.children[base]; child == nil || child.children == nil {
		parent.children[base] = impliedFolder()
	}
	return parent.children[base]
}

// apply lays a layer over the file system. Its deletions act on the layers below only, so they come first.
func (r rootFS) apply(ctx context.Context, n int, layer v1.Layer) error {
	type added struct {
		name string
		*inode
	}
	var additions []added
	buffer := make([]byte, copySize)
	err := eachEntry(ctx, layer, func(entry int, header *tar.Header, content io.Reader) error {
		name := cleanName(header.Name)
		if hidden, ok := strings.CutPrefix(path.Base(name), whiteoutPrefix); ok {
			if parent := r.find(path.Dir(name)); parent != nil && path.Base(name) == opaqueMarker {
				clear(parent.children)
			} else if parent != nil {
				delete(parent.children, hidden)
			}
			return nil
		}
		file := &inode{header: essentials(header), at: position{n, entry}}
		hash := sha256.New()
		if strings.HasSuffix(name, ".pyc") {
			file.compiledAt = readCompiledAt(io.TeeReader(content, hash))
		}
		_, err := io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer)
		hash.Sum(file.digest[:0])
		if name != "." && header.Typeflag != tar.TypeXGlobalHeader {
			additions = append(additions, added{name, file})
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, file := range additions {
		switch file.header.Typeflag {
		case tar.TypeDir:
			r.folder(file.name).header = file.header
			continue
		case tar.TypeLink:
			target := file.header.Linkname
			if file.inode = r.find(cleanName(target)); file.inode == nil || file.children != nil {
				return fmt.Errorf("%s is a hard link to %s, which is no file of the image", file.name, target)
			}
		}
		r.folder(path.Dir(file.name)).children[path.Base(file.name)] = file.inode
	}
	return nil
}

// essentials keeps what an engine takes from a header.
func essentials(h *tar.Header) tar.Header {
	kept := tar.Header{
		Typeflag: h.Typeflag, Linkname: h.Linkname, Size: h.Size, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid,
		ModTime: h.ModTime.Truncate(time.Second), Devmajor: h.Devmajor, Devminor: h.Devminor,
	}
	for key, value := range h.PAXRecords {
		if strings.HasPrefix(key, xattrPrefix) {
			if kept.PAXRecords == nil {
				kept.PAXRecords = map[string]string{}
			}
			kept.PAXRecords[key] = value
		}
	}
	return kept
}

// all yields every path in sorted order, each folder before its files.
func (r rootFS) all() iter.Seq2[string, *inode] {
	return func(yield func(string, *inode) bool) { r.root.walk("", yield) }
}

func (n *inode) walk(prefix string, yield func(string, *inode) bool) bool {
	for _, base := range slices.Sorted(maps.Keys(n.children)) {
		child := n.children[base]
		if !yield(prefix+base, child) || child.children != nil && !child.walk(prefix+base+"/", yield) {
			return false
		}
	}
	return true
}

// names returns the paths of each inode.
func (r rootFS) names() map[*inode][]string {
	names := map[*inode][]string{}
	for name, file := range r.all() {
		names[file] = append(names[file], name)
	}
	return names
}

func eachEntry(ctx context.Context, layer v1.Layer, visit func(entry int, header *tar.Header, content io.Reader) error) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	archive := tar.NewReader(bufio.NewReaderSize(stream, 64<<10))
	for entry := 0; ctx.Err() == nil; entry++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err := io.Copy(io.Discard, stream) // A reader that checks a digest does so at the very end.
			return err
		} else if err != nil {
			return err
		}
		if err := visit(entry, header, archive); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// eachContent reads the layers again, and visits the wanted files in the order in which they lie there.
func eachContent(ctx context.Context, layers []v1.Layer, wanted []*inode, visit func(*inode, io.Reader) error) error {
	byPosition, needed := map[position]*inode{}, map[int]bool{}
	for _, file := range wanted {
		byPosition[file.at], needed[file.at.layer] = file, true
	}
	for n, layer := range layers {
		if !needed[n] {
			continue
		}
		err := eachEntry(ctx, layer, func(entry int, _ *tar.Header, content io.Reader) error {
			if file := byPosition[position{n, entry}]; file != nil {
				return visit(file, content)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
