// Package chunked reads and writes the zstd:chunked format of the containers project. A layer in it is ordinary zstd,
// in which each file starts a frame, with a table of contents at its end that decoders skip.
package chunked

import (
	"archive/tar"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// The annotations of a layer.
const (
	// checksumAnnotation is the digest of the table, which has the digest of each chunk.
	checksumAnnotation = "io.github.containers.zstd-chunked.manifest-checksum"
	positionAnnotation = "io.github.containers.zstd-chunked.manifest-position"
	tarSplitAnnotation = "io.github.containers.zstd-chunked.tarsplit-position"
	// unlistedAnnotation says why a layer has no table, so that nobody tries again to give it one.
	unlistedAnnotation = "imgkey.unlisted"
)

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

// Is reports whether a layer with these annotations is in this format, or is one that Write could not list.
func Is(annotations map[string]string) bool {
	return annotations[checksumAnnotation] != "" || annotations[unlistedAnnotation] != ""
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

	// Only a file of several chunks has these.
	ChunkSize   int64         `json:"chunkSize,omitempty"`
	ChunkOffset int64         `json:"chunkOffset,omitempty"` // in the file
	ChunkDigest digest.Digest `json:"chunkDigest,omitempty"`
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
