package chunked

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	"github.com/vbatts/tar-split/tar/storage"
)

// readBufferSize spares the source a read for each 512-byte block of the tar stream.
const readBufferSize = 64 << 10

// Write compresses a tar stream, byte for byte, and returns the annotations of its layer.
// A layer with an entry that the format cannot describe gets no table, and an annotation that says why.
func (f Format) Write(out io.Writer, layer io.Reader) (map[string]string, error) {
	w := newWriter(f, out, layer)
	if err := w.writeFiles(); err != nil {
		return nil, err
	}
	if err := w.writeRest(); err != nil {
		return nil, err
	}
	if err := w.frames.flush(); err != nil {
		return nil, err
	}
	if w.unlisted != "" {
		return map[string]string{unlistedAnnotation: w.unlisted}, nil
	}
	return f.writeTrailer(out, w.frames.offset, w.entries, compress(w.tarSplit.Bytes()))
}

// writer turns one tar stream into frames.
type writer struct {
	format Format
	source io.Reader
	frames *frameWriter
	paths  layerPaths

	// segment holds the headers and padding that have been read since the last file's content.
	segment bytes.Buffer
	entries []*entry
	// tarSplit records all of the stream but the files' content. Podman needs it to reassemble the layer.
	tarSplit bytes.Buffer
	packer   storage.Packer // writes to tarSplit

	// unlisted is why the layer gets no table, once that is known.
	unlisted string
}

func newWriter(format Format, out io.Writer, layer io.Reader) *writer {
	w := &writer{
		format:  format,
		paths:   layerPaths{},
		source:  bufio.NewReaderSize(layer, readBufferSize),
		frames:  newFrameWriter(out),
		entries: []*entry{}, // The table must have a list, and not null.
	}
	w.packer = storage.NewJSONPacker(&w.tarSplit)
	return w
}

// writeFiles writes the archive's entries. At the first that a table cannot list, it sets w.unlisted and stops.
func (w *writer) writeFiles() error {
	recorder := &recordingReader{source: w.source, record: &w.segment}
	archive := tar.NewReader(recorder)
	for {
		recorder.on = true
		header, err := archive.Next()
		recorder.on = false
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		reason := whyUnlisted(header)
		if reason == "" && w.format == Stargz {
			reason = w.paths.add(header)
		}
		if reason != "" {
			w.unlisted = fmt.Sprintf("%+q %s", header.Name, reason)
			return nil
		}

		if err := w.writeSegment(); err != nil {
			return err
		}
		err = w.writeFile(header, archive)
		if errors.Is(err, storage.ErrDuplicatePath) {
			w.unlisted = fmt.Sprintf("%+q is in it twice", header.Name)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// whyUnlisted says why a table cannot list an entry, or returns "".
func whyUnlisted(h *tar.Header) string {
	validNames := utf8.ValidString(h.Name) && utf8.ValidString(h.Linkname)
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return "is stored with holes"
		}
		if !utf8.ValidString(key) {
			validNames = false
		}
	}
	switch {
	case typeNames[h.Typeflag] == "":
		return "is of a kind that a table of contents cannot list"
	case !validNames:
		return "has a name that is not UTF-8"
	case h.ModTime.Year() < 0 || h.ModTime.Year() > 9998: // JSON has four digits for a year.
		return "has a time that a table of contents cannot hold"
	default:
		return ""
	}
}

// writeRest writes what writeFiles has left of the stream.
func (w *writer) writeRest() error {
	for {
		_, err := io.CopyN(&w.segment, w.source, chunkSize)
		if errors.Is(err, io.EOF) {
			return w.writeSegment()
		}
		if err != nil {
			return err
		}
		if err := w.writeSegment(); err != nil {
			return err
		}
	}
}

// writeSegment writes w.segment as a frame, and empties it.
func (w *writer) writeSegment() error {
	defer w.segment.Reset()
	data := w.segment.Bytes()
	if w.unlisted == "" && len(data) > 0 {
		if _, err := w.packer.AddEntry(storage.Entry{Type: storage.SegmentType, Payload: data}); err != nil {
			return err
		}
	}
	return w.frames.add(data)
}

// writeFile writes a file's content, and records the file in the table and in the tar-split.
func (w *writer) writeFile(header *tar.Header, content io.Reader) error {
	file := newEntry(header)
	w.entries = append(w.entries, file)
	splitEntry := storage.Entry{Type: storage.FileType, Size: header.Size}
	splitEntry.SetName(header.Name)

	if header.Typeflag == tar.TypeReg && header.Size > 0 {
		digester := digest.SHA256.Digester()
		crc := crc64.New(storage.CRCTable)
		if err := w.writeChunks(file, io.TeeReader(content, io.MultiWriter(digester.Hash(), crc))); err != nil {
			return err
		}
		file.Digest = digester.Digest()
		splitEntry.Payload = crc.Sum(nil)
	}

	_, err := w.packer.AddEntry(splitEntry)
	return err
}

// writeChunks writes a frame for each chunk of a file. The file's own entry describes the first one.
func (w *writer) writeChunks(file *entry, content io.Reader) error {
	for offset := int64(0); offset < file.Size; offset += chunkSize {
		chunk := file
		if offset > 0 {
			chunk = &entry{Type: chunkType, Name: file.Name, ChunkOffset: offset}
			w.entries = append(w.entries, chunk)
		}
		size := min(chunkSize, file.Size-offset)
		if size < file.Size {
			chunk.ChunkSize = size
		}

		buffer, err := w.frames.reserve(frame{size: int(size), file: file, chunk: chunk})
		if err != nil {
			return err
		}
		if _, err := io.ReadFull(content, buffer); err != nil {
			return err
		}
	}
	return nil
}

// recordingReader copies to record what is read while it is on.
type recordingReader struct {
	source io.Reader
	record *bytes.Buffer
	on     bool
}

func (r *recordingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if r.on {
		r.record.Write(p[:n])
	}
	return n, err
}
