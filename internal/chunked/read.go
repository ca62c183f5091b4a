package chunked

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

const (
	// maxTableSize is room for about a million files.
	maxTableSize = 300 << 20
	// maxChunkSize bounds what a reader holds in memory. Our own chunks are far smaller.
	maxChunkSize = 64 << 20
)

// ErrCorrupt means that a chunk or a table does not have the digest that the table or the manifest gives it.
var ErrCorrupt = errors.New("what arrived does not match its digest")

var errNoTable = errors.New("it has no table of contents")

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, // It fails only for invalid options.
		zstd.WithDecoderConcurrency(0),
		zstd.WithDecoderMaxMemory(maxTableSize),
	)
	return d
})

// Table is where a layer's blob has its table of contents.
type Table struct {
	Start, End int64
	Digest     digest.Digest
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

// Locate finds a layer's table from its annotations. The error says why it has none.
func Locate(annotations map[string]string) (Table, error) {
	if reason := annotations[unlistedAnnotation]; reason != "" {
		return Table{}, errors.New(reason)
	}
	var start, size int64
	if _, err := fmt.Sscanf(annotations[positionAnnotation], "%d:%d:", &start, &size); err != nil {
		return Table{}, errNoTable
	}
	checksum := digest.Digest(annotations[checksumAnnotation])
	if checksum.Validate() != nil || size < 1 || size > maxTableSize {
		return Table{}, errNoTable
	}
	return Table{Start: start, End: start + size, Digest: checksum}, nil
}

// Files checks and parses the table, given the blob's bytes from Start to End.
func (t Table) Files(compressed []byte) ([]File, error) {
	if digest.FromBytes(compressed) != t.Digest {
		return nil, ErrCorrupt
	}
	entries, err := decodeEntries(compressed)
	if err != nil {
		return nil, fmt.Errorf("reading a table of contents: %w", err)
	}

	var files []File
	var end int64 // in the blob, of the last chunk so far
	for len(entries) > 0 {
		n := countFileEntries(entries)
		file, ok := parseFile(entries[:n], end)
		if len(file.Chunks) > 0 {
			end = file.Chunks[len(file.Chunks)-1].End
		}
		if !ok || end > t.Start {
			return nil, fmt.Errorf("entry %d of a table of contents makes no sense", len(files))
		}
		files = append(files, file)
		entries = entries[n:]
	}
	return files, nil
}

func decodeEntries(compressed []byte) ([]*entry, error) {
	text, err := decoder().DecodeAll(compressed, nil)
	if err != nil {
		return nil, err
	}
	var contents toc
	if err := json.Unmarshal(text, &contents); err != nil {
		return nil, err
	}
	return contents.Entries, nil
}

// countFileEntries returns how many of the entries belong to the first file.
func countFileEntries(entries []*entry) int {
	n := 1
	for n < len(entries) && entries[n] != nil && entries[n].Type == chunkType {
		n++
	}
	return n
}

// parseFile joins the entries of one file, and reports whether they are valid.
// Its chunks must be in order in the blob, and start no earlier than minStart.
func parseFile(entries []*entry, minStart int64) (File, bool) {
	first := entries[0]
	if first == nil {
		return File{}, false
	}
	file := File{Header: first.header(), Digest: first.Digest}
	if file.Header.Typeflag == 0 {
		return File{}, false
	}
	if file.Header.Typeflag != tar.TypeReg || first.Size == 0 {
		return file, true
	}
	if first.ChunkOffset != 0 {
		return File{}, false
	}

	for i := range entries {
		chunk := chunkAt(entries, i)
		if chunk.Start < minStart || !chunk.hasValidSize() {
			return File{}, false
		}
		file.Chunks = append(file.Chunks, chunk)
		minStart = chunk.End
	}
	return file, true
}

// chunkAt returns chunk i of a file. It ends where the next one starts, or else where the file ends.
func chunkAt(entries []*entry, i int) Chunk {
	file := entries[0]
	e := entries[i]
	chunk := Chunk{Start: e.Offset, Offset: e.ChunkOffset, Digest: e.ChunkDigest}
	if len(entries) == 1 {
		chunk.Digest = file.Digest
	}
	if i+1 < len(entries) {
		next := entries[i+1]
		chunk.End = next.Offset
		chunk.Size = next.ChunkOffset - e.ChunkOffset
	} else {
		chunk.End = file.EndOffset
		chunk.Size = file.Size - e.ChunkOffset
	}
	return chunk
}

// hasValidSize reports whether the chunk is neither empty nor too large, both compressed and not.
func (c Chunk) hasValidSize() bool {
	if c.End <= c.Start || c.End-c.Start > 2*maxChunkSize {
		return false
	}
	return c.Size > 0 && c.Size <= maxChunkSize
}

// Unpack checks and decompresses the chunk, given the blob's bytes from Start to End. It appends the content to dst.
func (c Chunk) Unpack(compressed, dst []byte) ([]byte, error) {
	extended, err := decoder().DecodeAll(compressed, dst)
	if err != nil || !c.Matches(extended[len(dst):]) {
		return dst, ErrCorrupt
	}
	return extended, nil
}

// Matches reports whether content has the chunk's size and digest.
func (c Chunk) Matches(content []byte) bool {
	return int64(len(content)) == c.Size && digest.FromBytes(content) == c.Digest
}
