package chunked

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/vbatts/tar-split/tar/storage"
)

// TarSplit is a blob's bytes in the range Table.TarSplit. With the files' content, it gives the layer's tar stream.
// Nothing here checks it: the layer's diff ID does.
type TarSplit []byte

// Size returns the size of the tar stream.
func (s TarSplit) Size() (int64, error) {
	var size int64
	err := s.each(func(segment []byte, contentSize int64) error {
		size += int64(len(segment)) + contentSize
		return nil
	})
	return size, err
}

// Assemble writes the tar stream, given the content of all the layer's chunks in the order of the blob.
func (s TarSplit) Assemble(out io.Writer, content io.Reader) error {
	return s.each(func(segment []byte, contentSize int64) error {
		if _, err := out.Write(segment); err != nil {
			return err
		}
		_, err := io.CopyN(out, content, contentSize)
		return err
	})
}

// each visits the parts of the stream, each of which is either a segment of raw bytes or a file's content.
func (s TarSplit) each(visit func(segment []byte, contentSize int64) error) error {
	text, err := zstd.NewReader(bytes.NewReader(s), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer text.Close()

	entries := storage.NewJSONUnpacker(text)
	for {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case entry.Type == storage.SegmentType:
			err = visit(entry.Payload, 0)
		case len(entry.Payload) > 0: // Only a file with content has a checksum.
			err = visit(nil, entry.Size)
		}
		if err != nil {
			return err
		}
	}
}
