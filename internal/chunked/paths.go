package chunked

import (
	"archive/tar"
	"path"
)

// layerPaths holds the type of each entry of a layer so far, by its absolute path.
type layerPaths map[string]byte

// add records an entry, and says why stargz-snapshotter would show it otherwise than a pull, or returns "".
// The snapshotter takes each name as it stands, and mounts each layer by itself.
func (p layerPaths) add(h *tar.Header) string {
	name := absolute(h.Name)
	for parent := path.Dir(name); parent != "/"; parent = path.Dir(parent) {
		if p[parent] == tar.TypeSymlink {
			return "is written through a symbolic link"
		}
	}
	if _, listed := p[name]; listed {
		return "is in it twice"
	}
	if _, listed := p[absolute(h.Linkname)]; h.Typeflag == tar.TypeLink && !listed {
		return "is a hard link to a file of another layer"
	}
	p[name] = h.Typeflag
	return ""
}

func absolute(name string) string {
	return path.Clean("/" + name)
}
