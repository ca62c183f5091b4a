package chunked

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	"github.com/vbatts/tar-split/tar/storage"
)

const (
	skippableMagic = 0x184d2a50
	footerMagic    = "GNUlInUx"
	tableKind      = 1
)

// writer turns one tar stream into frames.
type writer struct {
	frames
	source  io.Reader
	between bytes.Buffer // what has been read since the last file's content
	table   table
	// split is all of the stream but the files' content. Podman needs it to put the layer together again.
	split  bytes.Buffer
	packer storage.Packer
}

// Write compresses a tar stream, byte for byte, and returns the annotations of its layer.
func Write(out io.Writer, layer io.Reader) (map[string]string, error) {
	w := &writer{frames: frames{out: out, filling: &batch{}}, source: bufio.NewReaderSize(layer, 64<<10), table: table{Version: 1, Entries: []*entry{}}}
	w.packer = storage.NewJSONPacker(&w.split)
	unlisted, err := w.writeFiles()
	if err != nil {
		return nil, err
	}
	for {
		_, ended := io.CopyN(&w.between, w.source, chunkSize)
		if ended != nil && !errors.Is(ended, io.EOF) {
			return nil, ended
		}
		if err := w.writeBetween(unlisted == ""); err != nil {
			return nil, err
		}
		if ended != nil {
			break
		}
	}
	if err := w.flush(); err != nil || unlisted != "" {
		return map[string]string{unlistedAnnotation: unlisted}, err
	}
	return w.writeTables()
}

// writeFiles stops at the first entry that the format cannot describe, and says why.
func (w *writer) writeFiles() (unlisted string, err error) {
	tee := &switchedTee{source: w.source, copy: &w.between}
	for archive := tar.NewReader(tee); ; {
		tee.on = true
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		if why := whyUnlisted(header); why != "" {
			return fmt.Sprintf("%+q %s", header.Name, why), nil
		}
		if err := w.writeBetween(true); err != nil {
			return "", err
		}
		tee.on = false
		if err := w.writeFile(header, archive); errors.Is(err, storage.ErrDuplicatePath) {
			return fmt.Sprintf("%+q is in it twice", header.Name), nil
		} else if err != nil {
			return "", err
		}
	}
}

func whyUnlisted(h *tar.Header) string {
	names := h.Name + "/" + h.Linkname
	for key := range h.PAXRecords {
		if names += "/" + key; strings.HasPrefix(key, "GNU.sparse.") {
			return "is stored with holes"
		}
	}
	switch {
	case typeNames[h.Typeflag] == "":
		return "is of a kind that a table of contents cannot list"
	case !utf8.ValidString(names):
		return "has a name that is not UTF-8"
	case h.ModTime.Year() < 0 || h.ModTime.Year() > 9998:
		return "has a time that a table of contents cannot hold"
	}
	return ""
}

func (w *writer) writeBetween(listed bool) error {
	defer w.between.Reset()
	if listed && w.between.Len() > 0 {
		if _, err := w.packer.AddEntry(storage.Entry{Type: storage.SegmentType, Payload: w.between.Bytes()}); err != nil {
			return err
		}
	}
	_, err := w.Write(w.between.Bytes())
	return err
}

func (w *writer) writeFile(header *tar.Header, content io.Reader) error {
	file, part := entryOf(header), storage.Entry{Type: storage.FileType, Size: header.Size}
	part.SetName(header.Name)
	w.table.Entries = append(w.table.Entries, file)
	sum, crc := digest.SHA256.Digester(), crc64.New(storage.CRCTable)
	for at := int64(0); at < header.Size && header.Typeflag == tar.TypeReg; at += chunkSize {
		chunk, size := file, min(chunkSize, header.Size-at)
		if at > 0 {
			chunk = &entry{Type: chunkType, Name: file.Name, ChunkOffset: at}
			w.table.Entries = append(w.table.Entries, chunk)
		}
		if size < header.Size {
			chunk.ChunkSize = size
		}
		room, err := w.room(piece{size: int(size), file: file, chunk: chunk})
		if err == nil {
			_, err = io.ReadFull(content, room)
		}
		if err != nil {
			return err
		}
		sum.Hash().Write(room)
		crc.Write(room)
		file.Digest, part.Payload = sum.Digest(), crc.Sum(nil)
	}
	_, err := w.packer.AddEntry(part)
	return err
}

// writeTables ends the layer with three frames that a decoder skips: the table, the split, and where those two are.
func (w *writer) writeTables() (map[string]string, error) {
	split := encoder().EncodeAll(w.split.Bytes(), nil)
	w.table.SplitDigest = digest.FromBytes(split)
	text, err := json.Marshal(w.table)
	if err != nil {
		return nil, err
	}
	contents := encoder().EncodeAll(text, nil)
	var end []byte
	skippable := func(content []byte) (start int) {
		end = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(end, skippableMagic), uint32(len(content)))
		start, end = int(w.written)+len(end), append(end, content...)
		return start
	}
	contentsAt, splitAt := skippable(contents), skippable(split)
	var footer []byte
	for _, n := range []int{contentsAt, len(contents), len(text), tableKind, splitAt, len(split), w.split.Len()} {
		footer = binary.LittleEndian.AppendUint64(footer, uint64(n))
	}
	skippable(append(footer, footerMagic...))
	_, err = w.out.Write(end)
	return map[string]string{
		checksumAnnotation: digest.FromBytes(contents).String(),
		positionAnnotation: fmt.Sprintf("%d:%d:%d:%d", contentsAt, len(contents), len(text), tableKind),
		splitAnnotation:    fmt.Sprintf("%d:%d:%d", splitAt, len(split), w.split.Len()),
	}, err
}

// switchedTee copies what is read while it is on.
type switchedTee struct {
	source io.Reader
	copy   *bytes.Buffer
	on     bool
}

func (t *switchedTee) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	if t.on {
		t.copy.Write(p[:n])
	}
	return n, err
}
