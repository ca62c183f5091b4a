package pack

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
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

// maxLinks is where Linux takes a path for a loop.
const maxLinks = 40

// follow returns the path that name leads to, through any symbolic links.
func (r rootFS) follow(name string) string {
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := cleanName(path.Join(at, rest[0]))
		file := r.find(next)
		if rest = rest[1:]; file == nil || file.header.Typeflag != tar.TypeSymlink || links == maxLinks {
			at = next
			continue
		}
		if links++; path.IsAbs(file.header.Linkname) {
			at = "."
		}
		rest = append(strings.Split(file.header.Linkname, "/"), rest...)
	}
	return at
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
func (r rootFS) apply(layer scanned) error {
	for _, whiteout := range layer.whiteouts {
		if parent, base := r.find(path.Dir(whiteout)), path.Base(whiteout); parent != nil && base == opaqueMarker {
			clear(parent.children)
		} else if parent != nil {
			delete(parent.children, strings.TrimPrefix(base, whiteoutPrefix))
		}
	}
	for _, file := range layer.additions {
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
