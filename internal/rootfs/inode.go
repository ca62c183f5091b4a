package rootfs

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// signatureSize is how many bytes of the hash a signature keeps.
const signatureSize = 16

// Inode is a file of a root file system. Paths that are hard links to each other share one.
type Inode struct {
	Header     tar.Header // without a name
	Digest     [sha256.Size]byte
	At         Position          // where its content is
	CompiledAt int64             // for a .pyc, the mtime that its source must have, or 0
	Children   map[string]*Inode // nil unless it is a folder of an FS
}

// Position is the place of an entry in a list of layers.
type Position struct {
	Layer int
	Entry int
}

// impliedFolder returns the folder that an engine makes for a parent that no layer lists.
func impliedFolder() *Inode {
	return &Inode{
		Header:   tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)},
		Children: map[string]*Inode{},
	}
}

func (n *Inode) isFolder() bool {
	return n.Children != nil
}

// Signature returns a digest of everything about a file but its mtime. It covers all the file's names,
// so adding or removing a hard link changes it. File lists store signatures, so the format must not change.
func (n *Inode) Signature(names []string) string {
	h := n.Header
	text := fmt.Appendf(nil, "%c %o %d %d %d %d %q %q %q",
		h.Typeflag, h.Mode, h.Uid, h.Gid, h.Devmajor, h.Devminor, h.Linkname, h.PAXRecords, names)
	if h.Typeflag == tar.TypeReg {
		text = append(text, n.Digest[:]...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:signatureSize])
}
