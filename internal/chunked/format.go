// Package chunked reads and writes zstd:chunked layers. Such a layer is ordinary zstd, in which each file starts a
// frame, with a table of contents at its end that decoders skip.
package chunked

import (
	"archive/tar"
	"cmp"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// Format is a dialect of zstd:chunked. The two differ in their footer and their annotations, and no layer can be
// in both: Podman refuses one that has the annotations of each.
type Format string

// The formats, named after who reads them.
const (
	Podman Format = "podman"
	Stargz Format = "stargz"
)

// The annotations of a layer in Podman's format. The checksum is the digest of the table, which has that of each chunk.
const (
	podmanChecksum = "io.github.containers.zstd-chunked.manifest-checksum"
	podmanPosition = "io.github.containers.zstd-chunked.manifest-position"
	podmanTarSplit = "io.github.containers.zstd-chunked.tarsplit-position"
)

// The annotations of a layer in stargz-snapshotter's format. containerd passes on those that start with its name.
const (
	stargzChecksum  = "io.containers.zstd-chunked.manifest-checksum"
	stargzPosition  = "io.containers.zstd-chunked.manifest-position"
	stargzTarSplit  = "imgkey.tarsplit-position"
	stargzTOCDigest = "containerd.io/snapshot/stargz/toc.digest" // of the table before it is compressed
	stargzPrefetch  = "containerd.io/snapshot/remote/stargz.prefetch"
)

// unlistedAnnotation says why a layer has no table, so that nobody tries again to give it one.
const unlistedAnnotation = "imgkey.unlisted"

const (
	// chunkType is the type of an entry that continues the file before it.
	chunkType = "chunk"
	// xattrPrefix starts the name of an extended attribute in a tar header's PAX records.
	xattrPrefix = "SCHILY.xattr."
)

// typeNames holds the kinds of file that a table can list.
var typeNames = map[byte]string{
	tar.TypeReg:     "reg",
	tar.TypeLink:    "hardlink",
	tar.TypeSymlink: "symlink",
	tar.TypeDir:     "dir",
	tar.TypeChar:    "char",
	tar.TypeBlock:   "block",
	tar.TypeFifo:    "fifo",
}

// Has reports whether a layer with these annotations is in this format, or is one that Write could not list.
func (f Format) Has(annotations map[string]string) bool {
	if annotations[unlistedAnnotation] != "" {
		return true
	}
	if f == Stargz {
		// Other tools write this format too, but without a tar-split, and may put several files in a frame.
		return annotations[stargzTarSplit] != ""
	}
	return annotations[podmanChecksum] != ""
}

// Is reports whether a layer with these annotations is in either format.
func Is(annotations map[string]string) bool {
	return Podman.Has(annotations) || Stargz.Has(annotations)
}

// toc is the JSON of a table of contents.
type toc struct {
	Version        int           `json:"version"`
	Entries        []*entry      `json:"entries"`
	TarSplitDigest digest.Digest `json:"tarSplitDigest,omitempty"`
}

// entry is a file with its first chunk, or a further chunk of the file before it.
type entry struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	LinkName   string            `json:"linkName,omitempty"`
	Mode       int64             `json:"mode,omitempty"`
	Size       int64             `json:"size,omitempty"`
	UID        int               `json:"uid,omitempty"`
	GID        int               `json:"gid,omitempty"`
	ModTime    time.Time         `json:"modtime,omitzero"`
	AccessTime time.Time         `json:"accesstime,omitzero"`
	ChangeTime time.Time         `json:"changetime,omitzero"`
	DevMajor   int64             `json:"devMajor,omitempty"`
	DevMinor   int64             `json:"devMinor,omitempty"`
	Xattrs     map[string][]byte `json:"xattrs,omitempty"`
	Digest     digest.Digest     `json:"digest,omitempty"`    // of the whole file
	Offset     int64             `json:"offset,omitempty"`    // in the blob, of this chunk
	EndOffset  int64             `json:"endOffset,omitempty"` // in the blob, of the file's last chunk

	// Origin is set if Offset is that of a copy, made for prefetching. It is the chunk's own place in the blob.
	Origin int64 `json:"imgkeyOrigin,omitempty"`

	// Only a file of several chunks has these, though stargz-snapshotter wants the digest of an only chunk too.
	ChunkSize   int64         `json:"chunkSize,omitempty"`
	ChunkOffset int64         `json:"chunkOffset,omitempty"` // in the file
	ChunkDigest digest.Digest `json:"chunkDigest,omitempty"`
}

// start returns where the chunk lies among the frames of the tar stream.
func (e *entry) start() int64 {
	return cmp.Or(e.Origin, e.Offset)
}

func newEntry(h *tar.Header) *entry {
	e := &entry{
		Type:       typeNames[h.Typeflag],
		Name:       h.Name,
		LinkName:   h.Linkname,
		Mode:       h.Mode,
		Size:       h.Size,
		UID:        h.Uid,
		GID:        h.Gid,
		ModTime:    h.ModTime.UTC(),
		AccessTime: h.AccessTime.UTC(),
		ChangeTime: h.ChangeTime.UTC(),
		DevMajor:   h.Devmajor,
		DevMinor:   h.Devminor,
		Xattrs:     map[string][]byte{},
	}
	for key, value := range h.PAXRecords {
		if name, isXattr := strings.CutPrefix(key, xattrPrefix); isXattr {
			e.Xattrs[name] = []byte(value)
		}
	}
	return e
}

// header returns the entry as a tar header, whose Typeflag is 0 if the type is unknown.
func (e *entry) header() *tar.Header {
	h := &tar.Header{
		Name:     e.Name,
		Linkname: e.LinkName,
		Mode:     e.Mode,
		Size:     e.Size,
		Uid:      e.UID,
		Gid:      e.GID,
		ModTime:  e.ModTime,
		Devmajor: e.DevMajor,
		Devminor: e.DevMinor,
	}
	for flag, name := range typeNames {
		if name == e.Type {
			h.Typeflag = flag
		}
	}
	if len(e.Xattrs) > 0 {
		h.PAXRecords = map[string]string{}
	}
	for name, value := range e.Xattrs {
		h.PAXRecords[xattrPrefix+name] = string(value)
	}
	return h
}
