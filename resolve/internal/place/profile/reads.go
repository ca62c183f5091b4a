// Package profile keeps what lazy jobs read of an image, so that later jobs can fetch it ahead. A profile is only a
// hint: one that is missing or damaged counts as empty.
package profile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/zstd"

	"github.com/imgkey/imgkey/internal/chunked"
)

// header starts a profile, which is a stored format: see docs/how-it-works/formats.md.
const header = "imgkey reads 1"

// maxText bounds a profile's text. One of a 100 GB image would fit.
const maxText = 32 << 20

// Read is a place in a file. It goes by path, so that it outlives a rebuild.
type Read struct {
	Path   string // from the image's root, with no leading slash
	Offset int64
}

// Reads are the chunks that a job read, in the order in which it first did.
type Reads []Read

// Pack returns the stored form.
func (reads Reads) Pack() []byte {
	text := []byte(header + "\n")
	for _, read := range reads {
		text = fmt.Appendf(text, "%d %+q\n", read.Offset, read.Path)
	}
	return zstd.EncodeTo(nil, text)
}

// Unpack returns as much of a stored profile as can be read.
func Unpack(packed []byte) Reads {
	text, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil
	}
	defer text.Close()

	lines := bufio.NewScanner(io.LimitReader(text, maxText))
	if !lines.Scan() || lines.Text() != header {
		return nil
	}
	var reads Reads
	for lines.Scan() {
		var read Read
		if _, err := fmt.Sscanf(lines.Text(), "%d %q", &read.Offset, &read.Path); err == nil {
			read.Path = relative(read.Path)
			reads = append(reads, read)
		}
	}
	return reads
}

// Set returns a test of whether a chunk is among the reads.
func (reads Reads) Set() chunked.Wanted {
	set := map[Read]bool{}
	for _, read := range reads {
		set[read] = true
	}
	return func(name string, offset int64) bool {
		return set[Read{Path: relative(name), Offset: offset}]
	}
}

func relative(name string) string {
	return path.Join(".", path.Clean("/"+name))
}
