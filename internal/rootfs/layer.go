package rootfs

import (
	"archive/tar"
	"path"
	"strings"
	"time"
)

const (
	// WhiteoutPrefix starts the name of an entry that deletes a file of the lower layers.
	WhiteoutPrefix = ".wh."
	// opaqueWhiteout is the name of an entry that deletes all that the lower layers have in its folder.
	opaqueWhiteout = ".wh..wh..opq"
	// xattrPrefix starts the PAX records that hold extended attributes.
	xattrPrefix = "SCHILY.xattr."
)

// Layer is all of a layer but the content of its files.
type Layer struct {
	Whiteouts []string
	Additions []Addition

	symlinks map[string]string // the targets of those that it has added so far, by name
}

// Addition is a file that a layer adds.
type Addition struct {
	Name string
	*Inode
}

// Add records the next entry of a layer. It returns the file that the entry adds, or nil if it adds none.
func (l *Layer) Add(header *tar.Header, at Position) *Inode {
	name := l.place(header.Name)
	if strings.HasPrefix(path.Base(name), WhiteoutPrefix) {
		l.Whiteouts = append(l.Whiteouts, name)
		return nil
	}
	if name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	file := &Inode{Header: essentials(header), At: at}
	l.Additions = append(l.Additions, Addition{Name: name, Inode: file})

	delete(l.symlinks, name)
	switch header.Typeflag {
	case tar.TypeSymlink:
		if l.symlinks == nil {
			l.symlinks = map[string]string{}
		}
		l.symlinks[name] = header.Linkname
	case tar.TypeLink:
		file.Header.Linkname = l.place(header.Linkname)
	}
	return file
}

// place returns the path at which an entry's name ends up. An engine unpacks a layer in a folder of its own, so it
// writes through the symbolic links of that layer, and through no others.
func (l *Layer) place(name string) string {
	name = cleanName(name)
	if len(l.symlinks) == 0 {
		return name
	}
	parent := follow(path.Dir(name), func(name string) (string, bool) {
		target, isLink := l.symlinks[name]
		return target, isLink
	})
	return path.Join(parent, path.Base(name))
}

// cleanName makes an entry's name relative to the root. A ".." cannot climb above it.
func cleanName(name string) string {
	return path.Join(".", path.Clean("/"+name))
}

// essentials returns the fields of a header that an engine applies to a file.
func essentials(h *tar.Header) tar.Header {
	return tar.Header{
		Typeflag:   h.Typeflag,
		Linkname:   h.Linkname,
		Size:       h.Size,
		Mode:       h.Mode & 0o7777,
		Uid:        h.Uid,
		Gid:        h.Gid,
		ModTime:    h.ModTime.Truncate(time.Second),
		Devmajor:   h.Devmajor,
		Devminor:   h.Devminor,
		PAXRecords: xattrs(h),
	}
}

// xattrs returns the PAX records that hold extended attributes, or nil if there are none.
func xattrs(h *tar.Header) map[string]string {
	var records map[string]string
	for key, value := range h.PAXRecords {
		if !strings.HasPrefix(key, xattrPrefix) {
			continue
		}
		if records == nil {
			records = map[string]string{}
		}
		records[key] = value
	}
	return records
}
