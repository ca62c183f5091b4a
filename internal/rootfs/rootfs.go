// Package rootfs works out the files that a stack of layers makes, as an engine would. It holds no content.
package rootfs

import (
	"archive/tar"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// maxLinks is Linux's limit on the symbolic links in one path.
const maxLinks = 40

// FS is the file system that a stack of layers makes.
type FS struct {
	Root *Inode
}

// New returns a file system with only its root.
func New() FS {
	return FS{Root: impliedFolder()}
}

// Stack returns the file system that the layers make, lowest first.
func Stack(layers []Layer) (FS, error) {
	fsys := New()
	for _, layer := range layers {
		if err := fsys.Apply(layer); err != nil {
			return FS{}, err
		}
	}
	return fsys, nil
}

// Apply lays a layer over the file system.
func (fsys FS) Apply(layer Layer) error {
	// Whiteouts delete only from the lower layers, so they come first.
	for _, whiteout := range layer.Whiteouts {
		fsys.applyWhiteout(whiteout)
	}
	for _, addition := range layer.Additions {
		if err := fsys.add(addition); err != nil {
			return err
		}
	}
	return nil
}

func (fsys FS) applyWhiteout(name string) {
	parent := fsys.Find(path.Dir(name))
	if parent == nil {
		return
	}
	base := path.Base(name)
	if base == opaqueWhiteout {
		clear(parent.Children)
		return
	}
	delete(parent.Children, strings.TrimPrefix(base, WhiteoutPrefix))
}

func (fsys FS) add(addition Addition) error {
	file := addition.Inode
	switch addition.Header.Typeflag {
	case tar.TypeDir:
		// A folder keeps what the lower layers put in it.
		folder := fsys.makeFolder(addition.Name)
		folder.Header = addition.Header
		return nil
	case tar.TypeLink:
		target := addition.Header.Linkname
		file = fsys.Find(cleanName(target))
		if file == nil || file.isFolder() {
			return fmt.Errorf("%s is a hard link to %s, which is no file of the image", addition.Name, target)
		}
	}
	parent := fsys.makeFolder(path.Dir(addition.Name))
	parent.Children[path.Base(addition.Name)] = file
	return nil
}

// makeFolder returns the folder at name. It makes the folder and its parents if need be, replacing any other file.
func (fsys FS) makeFolder(name string) *Inode {
	if name == "." {
		return fsys.Root
	}
	parent := fsys.makeFolder(path.Dir(name))
	base := path.Base(name)
	folder := parent.Children[base]
	if folder == nil || !folder.isFolder() {
		folder = impliedFolder()
		parent.Children[base] = folder
	}
	return folder
}

// Find returns the file at a clean path, or nil. It follows no link.
func (fsys FS) Find(name string) *Inode {
	if name == "." {
		return fsys.Root
	}
	parent := fsys.Find(path.Dir(name))
	if parent == nil {
		return nil
	}
	return parent.Children[path.Base(name)]
}

// Follow returns the path that name leads to, through any symbolic links. The path need not exist.
func (fsys FS) Follow(name string) string {
	return follow(name, func(name string) (string, bool) {
		file := fsys.Find(name)
		if file == nil || file.Header.Typeflag != tar.TypeSymlink {
			return "", false
		}
		return file.Header.Linkname, true
	})
}

func follow(name string, readLink func(name string) (target string, isLink bool)) string {
	resolved := "."
	parts := strings.Split(name, "/")
	links := 0
	for len(parts) > 0 {
		next := cleanName(path.Join(resolved, parts[0]))
		parts = parts[1:]

		target, isLink := readLink(next)
		if !isLink || links == maxLinks {
			resolved = next
			continue
		}
		links++

		if path.IsAbs(target) {
			resolved = "."
		}
		parts = append(strings.Split(target, "/"), parts...)
	}
	return resolved
}

// All yields every path in sorted order, each folder before its files.
func (fsys FS) All() iter.Seq2[string, *Inode] {
	return func(yield func(string, *Inode) bool) {
		walk(fsys.Root, "", yield)
	}
}

// walk yields all that is below a folder. It returns false as soon as yield does.
func walk(folder *Inode, prefix string, yield func(string, *Inode) bool) bool {
	for _, base := range slices.Sorted(maps.Keys(folder.Children)) {
		child := folder.Children[base]
		if !yield(prefix+base, child) {
			return false
		}
		if child.isFolder() && !walk(child, prefix+base+"/", yield) {
			return false
		}
	}
	return true
}

// Names returns the paths of each file. A file with hard links has several.
func (fsys FS) Names() map[*Inode][]string {
	names := map[*Inode][]string{}
	for name, file := range fsys.All() {
		names[file] = append(names[file], name)
	}
	return names
}
