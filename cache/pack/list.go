package pack

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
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

// List describes the files of a published image, so that the next one can be compared with it unseen.
type List struct {
	baseLayers int
	dead       int64 // bytes in its own layers that later ones hide
	files      map[string]listed
}

type listed struct {
	signature string // of all but the mtime
	size      int64
	mtime     int64
}

func listOf(r rootfs.FS) map[string]listed {
	files := map[string]listed{}
	for file, names := range r.Names() {
		entry := listed{signature: file.Signature(names), size: file.Header.Size, mtime: file.Header.ModTime.Unix()}
		for _, name := range names {
			files[name], entry.size = entry, 0
		}
	}
	return files
}

// Each visits every path, with its size and a digest of all about it but its time.
func (l *List) Each(visit func(name string, size int64, signature string)) {
	for name, file := range l.files {
		visit(name, file.size, file.signature)
	}
}

// Image returns the list as an image of its own, which is the one way to keep a blob in any registry.
func (l *List) Image() (*cache.Image, error) {
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(w, listHeader, l.baseLayers, l.dead)
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		file := l.files[name]
		fmt.Fprintln(w, file.signature, file.size, file.mtime, strconv.QuoteToASCII(name))
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return cache.Image{
		MediaType: types.OCIManifestSchema1,
		Config:    cache.BytesBlob(types.OCIConfigJSON, []byte("{}")),
		Layers:    []cache.Blob{cache.BytesBlob(types.OCILayerZStd, packed.Bytes())},
	}.Sealed(), nil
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
	l, lines := &List{files: map[string]listed{}}, bufio.NewScanner(content)
	lines.Scan()
	_, err = fmt.Sscanf(lines.Text()+"\n", listHeader, &l.baseLayers, &l.dead)
	for err == nil && lines.Scan() {
		var file listed
		var name string
		_, err = fmt.Sscanf(lines.Text(), "%s %d %d %q", &file.signature, &file.size, &file.mtime, &name)
		l.files[name] = file
	}
	if lines.Err() != nil {
		return nil, lines.Err()
	} else if err != nil {
		return nil, fmt.Errorf("reading a file list: %w", err)
	}
	return l, nil
}
