// Package rootfs works out the files that a stack of layers makes, as an engine would. It holds no content.
package rootfs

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
	WhiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// Inode is a file of a root file system. The paths that are hard links to each other share one.
type Inode struct {
	Header     tar.Header // without a name
	Digest     [sha256.Size]byte
	At         Position // of its content
	CompiledAt int64    // of a .pyc: the mtime that its source must have, or 0
	Children   map[string]*Inode
}

// Position is the place of an entry in a list of layers.
type Position struct{ Layer, Entry int }

// FS is the file system that a stack of layers makes.
type FS struct{ Root *Inode }

// New returns a file system with only its root.
func New() FS { return FS{impliedFolder()} }

// Stack returns the file system that the layers make.
func Stack(layers []Layer) (FS, error) {
	r := New()
	for _, layer := range layers {
		if err := r.Apply(layer); err != nil {
			return r, err
		}
	}
	return r, nil
}

func impliedFolder() *Inode {
	return &Inode{Header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)}, Children: map[string]*Inode{}}
}

// cleanName makes an entry's name relative to the root, above which it cannot climb.
func cleanName(name string) string { return path.Join(".", path.Clean("/"+name)) }

// Find returns the file at a clean path, or nil. It follows no link.
func (r FS) Find(name string) *Inode {
	if name == "." {
		return r.Root
	}
	if parent := r.Find(path.Dir(name)); parent != nil {
		return parent.Children[path.Base(name)]
	}
	return nil
}

// maxLinks is where Linux takes a path for a loop.
const maxLinks = 40

// Follow returns the path that name leads to, through any symbolic links.
func (r FS) Follow(name string) string {
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := cleanName(path.Join(at, rest[0]))
		file := r.Find(next)
		if rest = rest[1:]; file == nil || file.Header.Typeflag != tar.TypeSymlink || links == maxLinks {
			at = next
			continue
		}
		if links++; path.IsAbs(file.Header.Linkname) {
			at = "."
		}
		rest = append(strings.Split(file.Header.Linkname, "/"), rest...)
	}
	return at
}

// folder returns the folder at name, putting one in the place of whatever else is there.
func (r FS) folder(name string) *Inode {
	if name == "." {
		return r.Root
	}
	parent, base := r.folder(path.Dir(name)), path.Base(name)
	if child := parent.Children[base]; child == nil || child.Children == nil {
		parent.Children[base] = impliedFolder()
	}
	return parent.Children[base]
}

// Apply lays a layer over the file system. Its deletions act on the layers below only, so they come first.
func (r FS) Apply(layer Layer) error {
	for _, whiteout := range layer.Whiteouts {
		if parent, base := r.Find(path.Dir(whiteout)), path.Base(whiteout); parent != nil && base == opaqueMarker {
			clear(parent.Children)
		} else if parent != nil {
			delete(parent.Children, strings.TrimPrefix(base, WhiteoutPrefix))
		}
	}
	for _, file := range layer.Additions {
		switch file.Header.Typeflag {
		case tar.TypeDir:
			r.folder(file.Name).Header = file.Header
			continue
		case tar.TypeLink:
			target := file.Header.Linkname
			if file.Inode = r.Find(cleanName(target)); file.Inode == nil || file.Children != nil {
				return fmt.Errorf("%s is a hard link to %s, which is no file of the image", file.Name, target)
			}
		}
		r.folder(path.Dir(file.Name)).Children[path.Base(file.Name)] = file.Inode
	}
	return nil
}

// All yields every path in sorted order, each folder before its files.
func (r FS) All() iter.Seq2[string, *Inode] {
	return func(yield func(string, *Inode) bool) { r.Root.walk("", yield) }
}

func (n *Inode) walk(prefix string, yield func(string, *Inode) bool) bool {
	for _, base := range slices.Sorted(maps.Keys(n.Children)) {
		child := n.Children[base]
		if !yield(prefix+base, child) || child.Children != nil && !child.walk(prefix+base+"/", yield) {
			return false
		}
	}
	return true
}

// Names returns the paths of each file.
func (r FS) Names() map[*Inode][]string {
	names := map[*Inode][]string{}
	for name, file := range r.All() {
		names[file] = append(names[file], name)
	}
	return names
}

// Signature returns a digest of all of a file but its mtime. With its names in it, a change to who is linked with
// whom changes every one of them. File lists store it.
func (n *Inode) Signature(names []string) string {
	h := n.Header
	described := fmt.Appendf(nil, "%c %o %d %d %d %d %q %q %q", h.Typeflag, h.Mode, h.Uid, h.Gid, h.Devmajor, h.Devminor, h.Linkname, h.PAXRecords, names)
	if h.Typeflag == tar.TypeReg {
		described = append(described, n.Digest[:]...)
	}
	sum := sha256.Sum256(described)
	return fmt.Sprintf("%x", sum[:16])
}
