package chunked

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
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

// Range is a part of a layer's blob.
type Range struct {
	Start, End int64
}

// Table is where a layer's blob has its table of contents.
type Table struct {
	Range
	Digest digest.Digest
	// TarSplit is where it has the rest of its tar stream: all but the files' content.
	TarSplit Range
	format   Format
}

// File is an entry of a layer.
type File struct {
	Header *tar.Header
	Digest digest.Digest // of its content, if it has any
	Chunks []Chunk
}

// Chunk is a part of a file that can be fetched and checked by itself.
type Chunk struct {
	Range
	Offset, Size int64 // in the file
	Digest       digest.Digest
}

// Locate finds a layer's table from its annotations. The error says why it has none.
func Locate(annotations map[string]string) (Table, error) {
	if reason := annotations[unlistedAnnotation]; reason != "" {
		return Table{}, errors.New(reason)
	}
	format, checksum, position, tarSplit := Podman, podmanChecksum, podmanPosition, podmanTarSplit
	if Stargz.Has(annotations) {
		format, checksum, position, tarSplit = Stargz, stargzChecksum, stargzPosition, stargzTarSplit
	}
	table := Table{
		Range:    parseRange(annotations[position]),
		Digest:   digest.Digest(annotations[checksum]),
		TarSplit: parseRange(annotations[tarSplit]),
		format:   format,
	}
	if table.Digest.Validate() != nil || table.Range == (Range{}) {
		return Table{}, errNoTable
	}
	return table, nil
}

// parseRange reads the position of a table or a tar-split. It returns the zero Range for one that makes no sense.
func parseRange(position string) Range {
	var start, size int64
	_, err := fmt.Sscanf(position, "%d:%d:", &start, &size)
	if err != nil || start < 0 || size < 1 || size > maxTableSize {
		return Range{}
	}
	return Range{Start: start, End: start + size}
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
	byFile := groupByFile(entries)
	if t.format == Stargz {
		slices.SortStableFunc(byFile, inBlobOrder)
	}

	var files []File
	var end int64 // in the blob, of the last chunk so far
	for _, entries := range byFile {
		file, ok := parseFile(entries, end)
		if len(file.Chunks) > 0 {
			end = file.Chunks[len(file.Chunks)-1].End
		}
		if !ok || end > t.Start {
			return nil, fmt.Errorf("entry %d of a table of contents makes no sense", len(files))
		}
		files = append(files, file)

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
	if slices.Contains(contents.Entries, nil) {
		return nil, errors.New("it has an empty entry")
	}
	return contents.Entries, nil
}

// groupByFile returns the entries of each file: its own, and those of its further chunks.
func groupByFile(entries []*entry) [][]*entry {
	var files [][]*entry
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].Type == chunkType {
			n++
		}
		files = append(files, entries[:n])
		entries = entries[n:]
	}
	return files
}

// inBlobOrder undoes the order that prefetching gives a table. Files with no content come last, so a hard link
// still follows its target.
func inBlobOrder(a, b []*entry) int {
	place := func(file []*entry) int64 { return cmp.Or(file[0].start(), math.MaxInt64) }
	return cmp.Compare(place(a), place(b))
}

// parseFile joins the entries of one file, and reports whether they are valid.
// Its chunks must be in order in the blob, and start no earlier than minStart.
func parseFile(entries []*entry, minStart int64) (File, bool) {
	first := entries[0]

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
	chunk := Chunk{Offset: e.ChunkOffset, Digest: e.ChunkDigest}
	chunk.Start = e.start()
	if len(entries) == 1 {
		chunk.Digest = file.Digest
	}
	if i+1 < len(entries) {
		next := entries[i+1]
		chunk.End = next.start()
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
