package lazy

import (
	"archive/tar"
	"maps"
	"slices"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// xattrPrefix starts the PAX records that hold extended attributes.
	xattrPrefix = "SCHILY.xattr."
	// These two are as on ext4.
	diskBlockSize = 4096
	maxNameLength = 255
)

var fileTypes = map[byte]uint32{
	tar.TypeReg:     unix.S_IFREG,
	tar.TypeDir:     unix.S_IFDIR,
	tar.TypeSymlink: unix.S_IFLNK,
	tar.TypeChar:    unix.S_IFCHR,
	tar.TypeBlock:   unix.S_IFBLK,
	tar.TypeFifo:    unix.S_IFIFO,
}

func (n *node) describe(attr *fuse.Attr) {
	h := &n.Header
	attr.Ino = n.number
	attr.Mode = fileTypes[h.Typeflag] | uint32(h.Mode)
	attr.Nlink = n.links
	attr.Uid = uint32(h.Uid)
	attr.Gid = uint32(h.Gid)
	attr.Rdev = uint32(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)))
	switch h.Typeflag {
	case tar.TypeReg:
		attr.Size = uint64(h.Size)
	case tar.TypeSymlink:
		attr.Size = uint64(len(h.Linkname))
		attr.Mode = unix.S_IFLNK | 0o777
	case tar.TypeDir:
		attr.Size = diskBlockSize
	}
	attr.Blocks = (attr.Size + statBlockSize - 1) / statBlockSize
	attr.Blksize = diskBlockSize
	attr.SetTimes(&h.ModTime, &h.ModTime, &h.ModTime)
}

func (n *node) hasACL() bool {
	return n.Header.PAXRecords[xattrPrefix+"system.posix_acl_access"] != ""
}

func (s *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.SetTimeout(forever)
	s.image.nodes[in.NodeId].describe(&out.Attr)
	return fuse.OK
}

func (s *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	return []byte(s.image.nodes[in.NodeId].Header.Linkname), fuse.OK
}

func (s *fileSystem) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	value, has := s.image.nodes[in.NodeId].Header.PAXRecords[xattrPrefix+name]
	if !has {
		return 0, fuse.ENOATTR
	}
	return answerWith(value, dest)
}

func (s *fileSystem) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	var names strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s.image.nodes[in.NodeId].Header.PAXRecords)) {
		names.WriteString(strings.TrimPrefix(key, xattrPrefix) + "\x00")
	}
	return answerWith(names.String(), dest)
}

// answerWith copies a value to dest, and gives its size also if it does not fit.
func answerWith(value string, dest []byte) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

func (s *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	out.Bsize = diskBlockSize
	out.NameLen = maxNameLength
	return fuse.OK
}
