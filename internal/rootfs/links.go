package rootfs

import (
	"archive/tar"
	"path"
	"slices"
)

// LinkCounts holds the link counts that a container sees, which overlayfs takes from each file's own layer.
type LinkCounts struct {
	names      map[*Inode]uint32 // of a file, beside its first; some may be hidden by later layers
	layers     map[*Inode]uint32 // that have a part in a folder
	subfolders map[*Inode]uint32 // of a folder, in the last of those layers
}

// StackCounting is Stack, with the link counts.
func StackCounting(layers []Layer) (FS, LinkCounts, error) {
	fsys := New()
	counts := LinkCounts{
		names:      map[*Inode]uint32{},
		layers:     map[*Inode]uint32{},
		subfolders: map[*Inode]uint32{},
	}
	for _, layer := range layers {
		if err := fsys.Apply(layer); err != nil {
			return FS{}, LinkCounts{}, err
		}
		counts.add(fsys, layer)
	}
	return fsys, counts, nil
}

// Of returns a file's link count.
func (c LinkCounts) Of(file *Inode) uint32 {
	switch {
	case !file.isFolder():
		return 1 + c.names[file]
	case c.layers[file] > 1:
		return 1 // overlayfs does not count for a folder that it merges.
	default:
		return 2 + c.subfolders[file]
	}
}

// add counts a layer that has just been applied.
func (c LinkCounts) add(fsys FS, layer Layer) {
	for _, addition := range layer.Additions {
		if addition.Header.Typeflag == tar.TypeLink {
			c.names[fsys.Find(addition.Name)]++
		}
	}
	for name, subfolders := range layer.folders() {
		folder := fsys.Find(name)
		if slices.Contains(layer.Whiteouts, path.Join(name, opaqueWhiteout)) {
			c.layers[folder] = 0
		}
		c.layers[folder]++
		c.subfolders[folder] = subfolders
	}
}

// folders returns the folders that unpacking a layer makes, each with the number of folders in it.
func (l *Layer) folders() map[string]uint32 {
	folders := map[string]uint32{".": 0}
	var add func(name string)
	add = func(name string) {
		if _, known := folders[name]; !known {
			add(path.Dir(name))
			folders[path.Dir(name)]++
			folders[name] = 0
		}
	}
	for _, whiteout := range l.Whiteouts {
		add(path.Dir(whiteout))
	}
	for _, addition := range l.Additions {
		if addition.Header.Typeflag == tar.TypeDir {
			add(addition.Name)
		} else {
			add(path.Dir(addition.Name))
		}
	}
	return folders
}
