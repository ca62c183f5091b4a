package pack

import (
	"maps"
	"path"
	"slices"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// A change is what new layers must hold to turn the files of lower layers into the wanted ones.
type change struct {
	deleted     []string // the paths that need a whiteout
	written     []*rootfs.Inode
	writtenSize int64
	hiddenSize  int64 // of the lower files that are deleted or replaced
	// result lists the files after the change. A file that is not written keeps the mtime of the lower one.
	result fileList
}

// changeBetween returns the change from lower to wanted, which is the list of tree.
func changeBetween(lower, wanted fileList, tree rootfs.FS) change {
	c := change{result: maps.Clone(wanted)}
	c.addWrites(lower, wanted, tree)
	c.addDeletions(lower, wanted, tree)
	return c
}

// addWrites adds the files that are new or differ. A file with hard links is written under all its names or none.
func (c *change) addWrites(lower, wanted fileList, tree rootfs.FS) {
	pycs := pycTimesOf(tree)
	differs := func(name string) bool {
		if lower[name].signature != wanted[name].signature {
			return true
		}
		return pycs.mtimeMatters(name, lower[name].mtime, wanted[name].mtime)
	}

	namesOf := tree.Names()
	for name, file := range tree.All() {
		names := namesOf[file]
		if name != names[0] {
			continue
		}
		if !slices.ContainsFunc(names, differs) {
			for _, name := range names {
				c.result[name] = lower[name]
			}
			continue
		}
		c.written = append(c.written, file)
		c.writtenSize += file.Header.Size
		for _, name := range names {
			c.hiddenSize += lower[name].size
		}
	}
}

// addDeletions adds the lower files that are not wanted.
func (c *change) addDeletions(lower, wanted fileList, tree rootfs.FS) {
	for _, name := range slices.Sorted(maps.Keys(lower)) {
		if _, stays := wanted[name]; stays {
			continue
		}
		c.hiddenSize += lower[name].size
		// If the parent is deleted too, or is now a file, that hides everything below it.
		if parent := tree.Find(path.Dir(name)); parent != nil && isFolder(parent) {
			c.deleted = append(c.deleted, name)
		}
	}
}

func isFolder(file *rootfs.Inode) bool {
	return file.Children != nil
}
