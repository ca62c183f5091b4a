package chunked

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
)

// These values are fixed by zstd and by the formats.
const (
	skippableMagic    = 0x184d2a50
	podmanFooterMagic = "GNUlInUx"
	stargzFooterMagic = "GnUlInUx"
	tocVersion        = 1
	tocType           = 1
)

// compressed is a table or a tar-split.
type compressed struct {
	data      []byte
	plainSize int
}

func compress(plain []byte) compressed {
	return compressed{data: encoder().EncodeAll(plain, nil), plainSize: len(plain)}
}

// writeTrailer ends a layer, of which offset bytes have been written, and returns the layer's annotations.
// The trailer is three frames that a decoder skips: the table, the tar-split, and a footer that locates the table.
func (f Format) writeTrailer(
	out io.Writer, offset int64, entries []*entry, tarSplit compressed,
) (map[string]string, error) {
	if f == Stargz {
		for _, file := range groupByFile(entries) {
			if len(file) == 1 {
				file[0].ChunkDigest = file[0].Digest
			}
		}
	}
	text, err := json.Marshal(toc{
		Version:        tocVersion,
		Entries:        entries,
		TarSplitDigest: digest.FromBytes(tarSplit.data),
	})
	if err != nil {
		return nil, err
	}

	t := &trailer{offset: offset}
	var annotations map[string]string
	if f == Stargz {
		annotations = t.addForStargz(text, tarSplit)
	} else {
		annotations = t.addForPodman(text, tarSplit)
	}
	if _, err := out.Write(t.data); err != nil {
		return nil, err
	}
	return annotations, nil
}

// trailer collects skippable frames.
type trailer struct {
	offset int64 // of data in the blob
	data   []byte
}

func (t *trailer) addForPodman(tableText []byte, tarSplit compressed) map[string]string {
	table := compress(tableText)
	tableAt := t.addSection(table)
	splitAt := t.addSection(tarSplit)

	footer := tableAt.appendTo(nil)
	footer = binary.LittleEndian.AppendUint64(footer, tocType)
	footer = splitAt.appendTo(footer)
	t.addFrame(append(footer, podmanFooterMagic...))

	return map[string]string{
		podmanChecksum: digest.FromBytes(table.data).String(),
		podmanPosition: fmt.Sprintf("%s:%d", tableAt, tocType),
		podmanTarSplit: splitAt.String(),
	}
}

// addForStargz puts the table last, since stargz-snapshotter reads it together with the footer.
func (t *trailer) addForStargz(tableText []byte, tarSplit compressed) map[string]string {
	table := compress(tableText)
	splitAt := t.addSection(tarSplit)
	tableAt := t.addSection(table)

	footer := tableAt.appendTo(nil)
	footer = binary.LittleEndian.AppendUint64(footer, tocType)
	t.addFrame(append(footer, stargzFooterMagic...))

	return map[string]string{
		stargzChecksum:  digest.FromBytes(table.data).String(),
		stargzPosition:  fmt.Sprintf("%s:%d", tableAt, tocType),
		stargzTarSplit:  splitAt.String(),
		stargzTOCDigest: digest.FromBytes(tableText).String(),
	}
}

func (t *trailer) addSection(content compressed) section {
	start := t.addFrame(content.data)
	return section{start: start, compressedSize: len(content.data), size: content.plainSize}
}

// addFrame appends a skippable frame, and returns where its content starts in the blob.
func (t *trailer) addFrame(content []byte) int64 {
	t.data = appendSkippableHeader(t.data, int64(len(content)))
	start := t.offset + int64(len(t.data))
	t.data = append(t.data, content...)
	return start
}

func appendSkippableHeader(data []byte, contentSize int64) []byte {
	data = binary.LittleEndian.AppendUint32(data, skippableMagic)
	return binary.LittleEndian.AppendUint32(data, uint32(contentSize))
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
