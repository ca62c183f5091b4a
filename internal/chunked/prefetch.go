package chunked

import (
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
)

// stargz-snapshotter fetches the start of a blob before it starts a container, as far as an annotation says. Its own
// tools move the wanted files to the start of the tar stream, which makes it another layer. We put copies of their
// frames there instead, in a frame that decoders skip, so the layer keeps its diff ID and its files.

// emptyFrame is a zstd frame with no content. Podman does not know a blob for zstd if it starts with a skippable frame.
const emptyFrame = "\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"

// skippableHeaderSize is the size of what appendSkippableHeader appends.
const skippableHeaderSize = 8

// Wanted reports whether jobs read the chunk at an offset of a file, whose path is absolute.
type Wanted func(path string, offset int64) bool

// CanPrefetch reports whether a layer is one of ours in stargz-snapshotter's format, with no prefetching yet.
func CanPrefetch(annotations map[string]string) bool {
	return annotations[stargzTarSplit] != "" && annotations[stargzPrefetch] == ""
}

// Prefetch is a plan to have stargz-snapshotter fetch some chunks of a layer ahead.
type Prefetch struct {
	table   Table
	entries []*entry // in their new order
	copies  []copied
	size    int64 // of the copies
}

// copied is a chunk that gets a copy.
type copied struct {
	entry *entry
	Range
}

// PlanPrefetch chooses the chunks to fetch ahead, given the blob's bytes from the table's Start to its End.
// It returns nil if the layer has none that is wanted.
func (t Table) PlanPrefetch(compressed []byte, wanted Wanted) (*Prefetch, error) {
	if _, err := t.Files(compressed); err != nil {
		return nil, err
	}
	entries, err := decodeEntries(compressed)
	if err != nil {
		return nil, err
	}

	// The snapshotter takes a file to end where the next in the table starts, so the files that are copied whole go
	// first. Of any other file, the first and the last chunk must stay where they are.
	p := &Prefetch{table: t}
	var others []*entry
	var parts []copied
	for _, file := range groupByFile(entries) {
		chunks := wantedChunks(file, wanted)
		if len(chunks) == len(file) {
			p.entries = append(p.entries, file...)
			p.copies = append(p.copies, chunks...)
			continue
		}
		others = append(others, file...)
		isAtEnd := func(c copied) bool { return c.entry == file[0] || c.entry == file[len(file)-1] }
		parts = append(parts, slices.DeleteFunc(chunks, isAtEnd)...)
	}
	p.entries = append(p.entries, others...)
	p.copies = append(p.copies, parts...)
	for _, c := range p.copies {
		p.size += c.End - c.Start
	}
	if p.size == 0 || p.size > math.MaxUint32 { // That is the most that a skippable frame holds.
		return nil, nil
	}
	return p, nil
}

func wantedChunks(file []*entry, wanted Wanted) []copied {
	if file[0].Offset == 0 {
		return nil // It has no content.
	}
	var chunks []copied
	for i, e := range file {
		if wanted(absolute(file[0].Name), e.ChunkOffset) {
			chunks = append(chunks, copied{entry: e, Range: chunkAt(file, i).Range})
		}
	}
	return chunks
}

// NeedsCopy reports whether the blob must be written anew. If most of it is wanted, it is fetched as it is.
func (p *Prefetch) NeedsCopy() bool {
	return p.size < p.framesEnd()/2
}

// framesEnd returns where the frames of the tar stream end.
func (p *Prefetch) framesEnd() int64 {
	return p.table.TarSplit.Start - skippableHeaderSize
}

// InPlace returns the annotations with which the whole of the unchanged blob is fetched ahead.
func (p *Prefetch) InPlace(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	annotations[stargzPrefetch] = strconv.FormatInt(p.framesEnd(), 10)
	return annotations
}

// Write writes the blob with the copies at its start, and returns its annotations. It may be called once.
func (p *Prefetch) Write(out io.Writer, blob io.ReaderAt) (map[string]string, error) {
	header := appendSkippableHeader([]byte(emptyFrame), p.size)
	if _, err := out.Write(header); err != nil {
		return nil, err
	}
	shift := int64(len(header)) + p.size
	for _, e := range p.entries {
		if e.Offset > 0 {
			e.Offset += shift
		}
		if e.EndOffset > 0 {
			e.EndOffset += shift
		}
	}

	offset := int64(len(header))
	for _, c := range p.copies {
		if err := copyRange(out, blob, c.Range); err != nil {
			return nil, err
		}
		c.entry.Origin = c.entry.Offset
		c.entry.Offset = offset
		offset += c.End - c.Start
	}
	if err := copyRange(out, blob, Range{End: p.framesEnd()}); err != nil {
		return nil, err
	}

	tarSplit, err := p.readTarSplit(blob)
	if err != nil {
		return nil, err
	}
	annotations, err := Stargz.writeTrailer(out, shift+p.framesEnd(), p.entries, tarSplit)
	if err != nil {
		return nil, err
	}
	annotations[stargzPrefetch] = strconv.FormatInt(shift, 10)
	return annotations, nil
}

func (p *Prefetch) readTarSplit(blob io.ReaderAt) (compressed, error) {
	at := p.table.TarSplit
	data := make([]byte, at.End-at.Start)
	if _, err := blob.ReadAt(data, at.Start); err != nil {
		return compressed{}, err
	}
	plain, err := decoder().DecodeAll(data, nil)
	return compressed{data: data, plainSize: len(plain)}, err
}

func copyRange(out io.Writer, blob io.ReaderAt, r Range) error {
	size := r.End - r.Start
	_, err := io.CopyN(out, io.NewSectionReader(blob, r.Start, size), size)
	return err
}
