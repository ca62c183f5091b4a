// Package chunked reads and writes the zstd:chunked format of the containers project. A layer in it is ordinary zstd,
// in which each file starts a frame, with a table of contents at its end that decoders skip.
package chunked

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// The annotations of a layer. The checksum is what ties every byte of it to the manifest.
const (
	checksumAnnotation = "io.github.containers.zstd-chunked.manifest-checksum"
	positionAnnotation = "io.github.containers.zstd-chunked.manifest-position"
	splitAnnotation    = "io.github.containers.zstd-chunked.tarsplit-position"
	// unlistedAnnotation says why a layer has no table, so that nobody tries again to give it one.
	unlistedAnnotation = "imgkey.unlisted"
)

const (
	// maxTable is room for about a million files.
	maxTable = 300 << 20
	// maxChunk bounds what a reader holds in memory. Ours are far smaller.
	maxChunk = 64 << 20

	xattrPrefix = "SCHILY.xattr."
	chunkType   = "chunk"
)

var typeNames = map[byte]string{
	tar.TypeReg: "reg", tar.TypeLink: "hardlink", tar.TypeSymlink: "symlink", tar.TypeDir: "dir",
	tar.TypeChar: "char", tar.TypeBlock: "block", tar.TypeFifo: "fifo",
}

type table struct {
	Version     int           `json:"version"`
	Entries     []*entry      `json:"entries"`
	SplitDigest digest.Digest `json:"tarSplitDigest,omitempty"`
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
	Digest     digest.Digest     `json:"digest,omitempty"`
	Offset     int64             `json:"offset,omitempty"`
	EndOffset  int64             `json:"endOffset,omitempty"`

	ChunkSize   int64         `json:"chunkSize,omitempty"`
	ChunkOffset int64         `json:"chunkOffset,omitempty"`
	ChunkDigest digest.Digest `json:"chunkDigest,omitempty"`
}

func entryOf(h *tar.Header) *entry {
	e := &entry{
		Type: typeNames[h.Typeflag], Name: h.Name, LinkName: h.Linkname, Mode: h.Mode, Size: h.Size, UID: h.Uid, GID: h.Gid,
		ModTime: h.ModTime.UTC(), AccessTime: h.AccessTime.UTC(), ChangeTime: h.ChangeTime.UTC(), DevMajor: h.Devmajor, DevMinor: h.Devminor,
		Xattrs: map[string][]byte{},
	}
	for key, value := range h.PAXRecords {
		if name, isXattr := strings.CutPrefix(key, xattrPrefix); isXattr {
			e.Xattrs[name] = []byte(value)
		}
	}
	return e
}

func (e *entry) header() *tar.Header {
	h := &tar.Header{
		Name: e.Name, Linkname: e.LinkName, Mode: e.Mode, Size: e.Size, Uid: e.UID, Gid: e.GID,
		ModTime: e.ModTime, Devmajor: e.DevMajor, Devminor: e.DevMinor,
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

// Is reports whether a layer with these annotations has been through Write.
func Is(annotations map[string]string) bool {
	return annotations[checksumAnnotation] != "" || annotations[unlistedAnnotation] != ""
}

// Table is where a layer has its table of contents.
type Table struct {
	Start, End int64
	Digest     digest.Digest
}

// Locate reads a layer's annotations.
func Locate(annotations map[string]string) (Table, error) {
	if why := annotations[unlistedAnnotation]; why != "" {
		return Table{}, errors.New(why)
	}
	var size int64
	t := Table{Digest: digest.Digest(annotations[checksumAnnotation])}
	if _, err := fmt.Sscanf(annotations[positionAnnotation], "%d:%d:", &t.Start, &size); err != nil || t.Digest.Validate() != nil || size < 1 || size > maxTable {
		return Table{}, errors.New("it has no table of contents")
	}
	t.End = t.Start + size
	return t, nil
}

// File is an entry of a layer.
type File struct {
	Header *tar.Header
	Digest digest.Digest // of its content, if it has any
	Chunks []Chunk
}

// Chunk is a part of a file that can be fetched and checked by itself.
type Chunk struct {
	Start, End   int64 // in the layer's blob
	Offset, Size int64 // in the file
	Digest       digest.Digest
}

// ErrCorrupt means that bytes are not those that the table of contents, or the manifest, has the digest of.
var ErrCorrupt = errors.New("what arrived does not match its digest")

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxTable)) // The options are valid.
	return d
})

// Unpack appends a chunk's content to plain, if its frames hold what its digest says.
func (c Chunk) Unpack(frames, plain []byte) ([]byte, error) {
	all, err := decoder().DecodeAll(frames, plain)
	if err != nil || !c.Matches(all[len(plain):]) {
		return plain, ErrCorrupt
	}
	return all, nil
}

// Matches reports whether this is the chunk's content.
func (c Chunk) Matches(content []byte) bool {
	return int64(len(content)) == c.Size && digest.FromBytes(content) == c.Digest
}

// Files checks and reads the table's bytes.
func (t Table) Files(packed []byte) ([]File, error) {
	if digest.FromBytes(packed) != t.Digest {
		return nil, ErrCorrupt
	}
	var contents table
	text, err := decoder().DecodeAll(packed, nil)
	if err == nil {
		err = json.Unmarshal(text, &contents)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a table of contents: %w", err)
	}
	var files []File
	var at int64
	for rest := contents.Entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] != nil && rest[n].Type == chunkType {
			n++
		}
		file, ok := fileOf(rest[:n], &at)
		if !ok || at > t.Start {
			return nil, fmt.Errorf("entry %d of a table of contents makes no sense", len(files))
		}
		files, rest = append(files, file), rest[n:]
	}
	return files, nil
}

// fileOf joins a file's entries. Its chunks must follow on at, which it moves past them.
func fileOf(entries []*entry, at *int64) (File, bool) {
	first := entries[0]
	if first == nil {
		return File{}, false
	}
	file := File{Header: first.header(), Digest: first.Digest}
	if file.Header.Typeflag != tar.TypeReg || first.Size == 0 {
		return file, file.Header.Typeflag != 0
	}
	for i, e := range entries {
		c := Chunk{Start: e.Offset, End: first.EndOffset, Offset: e.ChunkOffset, Size: first.Size - e.ChunkOffset, Digest: e.ChunkDigest}
		if i+1 < len(entries) {
			c.End, c.Size = entries[i+1].Offset, entries[i+1].ChunkOffset-e.ChunkOffset
		}
		if len(entries) == 1 {
			c.Digest = first.Digest
		}
		if c.Start < *at || c.End <= c.Start || c.End-c.Start > 2*maxChunk || c.Size < 1 || c.Size > maxChunk || first.ChunkOffset != 0 {
			return file, false
		}
		file.Chunks, *at = append(file.Chunks, c), c.End
	}
	return file, true
}
