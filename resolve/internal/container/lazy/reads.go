package lazy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// readsHeader starts a record of reads, which is a stored format: see docs/how-it-works/formats.md.
const readsHeader = "imgkey reads 1"

// maxReads bounds a record's text. One of a 100 GB image would fit.
const maxReads = 32 << 20

// Read is a place in a file. It goes by path, so that it outlives a rebuild.
type Read struct {
	Path   string
	Offset int64
}

// Reads are where a job first read each chunk, in order.
type Reads []Read

func (i *Image) note(read Read) {
	i.readsMu.Lock()
	defer i.readsMu.Unlock()
	i.reads = append(i.reads, read)
}

// Expect fetches in the background what an earlier job read.
func (i *Image) Expect(reads Reads) { i.queue(i.blocksOf(reads), false) }

func (i *Image) blocksOf(reads Reads) (blocks []*block) {
	for _, read := range reads {
		if n := i.byFile[i.files.Find(path.Join(".", path.Clean("/"+read.Path)))]; n != nil {
			if k := n.extentAt(read.Offset); k < len(n.extents) {
				blocks = append(blocks, n.extents[k].block)
			}
		}
	}
	return blocks
}

// Reads returns what the job has read, and whether that differs enough from what was expected to be worth sharing.
func (i *Image) Reads(expected Reads) (reads Reads, news bool) {
	i.readsMu.Lock()
	defer i.readsMu.Unlock()
	foreseen := map[*block]bool{}
	for _, b := range i.blocksOf(expected) {
		foreseen[b] = true
	}
	unforeseen := len(slices.DeleteFunc(i.blocksOf(i.reads), func(b *block) bool { return foreseen[b] }))
	return slices.Clone(i.reads), unforeseen > len(i.reads)/20
}

// Pack returns the stored form.
func (reads Reads) Pack() []byte {
	text := []byte(readsHeader + "\n")
	for _, read := range reads {
		text = fmt.Appendf(text, "%d %+q\n", read.Offset, read.Path)
	}
	return zstd.EncodeTo(nil, text)
}

// UnpackReads returns as much of a record as can be read. A record is only a hint.
func UnpackReads(packed []byte) (reads Reads) {
	text, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil
	}
	defer text.Close()
	lines := bufio.NewScanner(io.LimitReader(text, maxReads))
	if lines.Scan(); lines.Text() != readsHeader {
		return nil
	}
	for lines.Scan() {
		var read Read
		if _, err := fmt.Sscanf(lines.Text(), "%d %q", &read.Offset, &read.Path); err == nil {
			reads = append(reads, read)
		}
	}
	return reads
}
