package chunked

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
)

// These values are fixed by zstd and by the format.
const (
	skippableMagic = 0x184d2a50
	footerMagic    = "GNUlInUx"
	tocVersion     = 1
	tocType        = 1
)

// writeTrailer ends a layer, of which offset bytes have been written, and returns the layer's annotations.
// The trailer is three frames that a decoder skips: the table, the tar-split, and a footer that locates both.
func writeTrailer(out io.Writer, offset int64, entries []*entry, tarSplit []byte) (map[string]string, error) {
	compressedSplit := encoder().EncodeAll(tarSplit, nil)
	table, err := json.Marshal(toc{
		Version:        tocVersion,
		Entries:        entries,
		TarSplitDigest: digest.FromBytes(compressedSplit),
	})
	if err != nil {
		return nil, err
	}
	compressedTable := encoder().EncodeAll(table, nil)

	t := trailer{offset: offset}
	tableAt := section{start: t.addFrame(compressedTable), compressedSize: len(compressedTable), size: len(table)}
	splitAt := section{start: t.addFrame(compressedSplit), compressedSize: len(compressedSplit), size: len(tarSplit)}
	t.addFrame(footer(tableAt, splitAt))
	if _, err := out.Write(t.data); err != nil {
		return nil, err
	}

	return map[string]string{
		checksumAnnotation: digest.FromBytes(compressedTable).String(),
		positionAnnotation: fmt.Sprintf("%s:%d", tableAt, tocType),
		tarSplitAnnotation: splitAt.String(),
	}, nil
}

// trailer collects skippable frames.
type trailer struct {
	offset int64 // of data in the blob
	data   []byte
}

// addFrame appends a skippable frame, and returns where its content starts in the blob.
func (t *trailer) addFrame(content []byte) int64 {
	t.data = binary.LittleEndian.AppendUint32(t.data, skippableMagic)
	t.data = binary.LittleEndian.AppendUint32(t.data, uint32(len(content)))
	start := t.offset + int64(len(t.data))
	t.data = append(t.data, content...)
	return start
}

// section is where the table or the tar-split lies in the blob.
type section struct {
	start          int64
	compressedSize int
	size           int
}

// String returns the section as an annotation has it.
func (s section) String() string {
	return fmt.Sprintf("%d:%d:%d", s.start, s.compressedSize, s.size)
}

// appendTo appends the section as the footer has it.
func (s section) appendTo(data []byte) []byte {
	data = binary.LittleEndian.AppendUint64(data, uint64(s.start))
	data = binary.LittleEndian.AppendUint64(data, uint64(s.compressedSize))
	return binary.LittleEndian.AppendUint64(data, uint64(s.size))
}

func footer(table, tarSplit section) []byte {
	data := table.appendTo(nil)
	data = binary.LittleEndian.AppendUint64(data, tocType)
	data = tarSplit.appendTo(data)
	return append(data, footerMagic...)
}
