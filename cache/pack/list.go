package pack

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// listHeader starts a file list, which is a stored format: see docs/how-it-works/formats.md.
const listHeader = "imgkey files 1: %d base layers, %d dead bytes\n"

// List describes the files of a published image, so that the next one can be compared with it without a pull.
type List struct {
	baseLayers int
	unusedSize int64 // of the files in its layers that deltas have deleted or replaced
	files      fileList
}

// fileList holds the files of an image, by path.
type fileList map[string]listedFile

type listedFile struct {
	signature string // a digest of the content and of all metadata but the mtime
	size      int64
	mtime     int64
}

func listFiles(tree rootfs.FS) fileList {
	files := fileList{}
	for file, names := range tree.Names() {
		entry := listedFile{
			signature: file.Signature(names),
			size:      file.Header.Size,
			mtime:     file.Header.ModTime.Unix(),
		}
		for _, name := range names {
			files[name] = entry
			entry.size = 0 // Further names are hard links, which take no space.
		}
	}
	return files
}

func (files fileList) size() int64 {
	var total int64
	for _, file := range files {
		total += file.size
	}
	return total
}

// Each calls visit for every path. The signature covers the file's content and all its metadata but the mtime.
func (l *List) Each(visit func(name string, size int64, signature string)) {
	for name, file := range l.files {
		visit(name, file.size, file.signature)
	}
}

// UnusedSize returns the size of the files in the image's layers that deltas have deleted or replaced.
func (l *List) UnusedSize() int64 {
	return l.unusedSize
}

// Blob returns the list in its stored form.
func (l *List) Blob() (cache.Blob, error) {
	var compressed bytes.Buffer
	w, err := zstd.NewWriter(&compressed, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return cache.Blob{}, err
	}
	fmt.Fprintf(w, listHeader, l.baseLayers, l.unusedSize)
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		file := l.files[name]
		fmt.Fprintln(w, file.signature, file.size, file.mtime, strconv.QuoteToASCII(name))
	}
	if err := w.Close(); err != nil {
		return cache.Blob{}, err
	}
	return cache.BytesBlob(types.OCILayerZStd, compressed.Bytes()), nil
}

// ReadList reads what List.Image made.
func ReadList(ctx context.Context, image *cache.Image) (*List, error) {
	if len(image.Layers) != 1 {
		return nil, fmt.Errorf("%s is not a file list", image.Digest())
	}
	content, err := image.Layers[0].Uncompressed(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return parseList(content)
}

func parseList(text io.Reader) (*List, error) {
	lines := bufio.NewScanner(text)
	badLine := func(err error) error {
		if lines.Err() != nil {
			return lines.Err() // The line was cut short by a failed read.
		}
		return fmt.Errorf("reading a file list: %w", err)
	}

	list := &List{files: fileList{}}
	lines.Scan()
	if _, err := fmt.Sscanf(lines.Text()+"\n", listHeader, &list.baseLayers, &list.unusedSize); err != nil {
		return nil, badLine(err)
	}
	for lines.Scan() {
		var file listedFile
		var name string
		_, err := fmt.Sscanf(lines.Text(), "%s %d %d %q", &file.signature, &file.size, &file.mtime, &name)
		if err != nil {
			return nil, badLine(err)
		}
		list.files[name] = file
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return list, nil
}
