package lazy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/ui"
)

const (
	// minFetchedShare is how much of a layer must have been fetched, for putting it together to beat a download.
	minFetchedShare = 0.05
	// assemblyBufferSize gathers the small writes of tar headers.
	assemblyBufferSize = 256 << 10
)

// Completer returns a function that gives a pull the layers which lazy jobs have begun to fetch, and fetches only what
// those lack. In its manifest each such layer is a plain tar stream. The caller calls release once it has read them.
func Completer(
	from Registry, dir cachedir.Dir,
) func(context.Context, *cache.Image, *ui.Progress) (completed *cache.Image, release func(), err error) {
	return func(ctx context.Context, manifest *cache.Image, progress *ui.Progress) (*cache.Image, func(), error) {
		return completion{registry: from, dir: dir, progress: progress}.of(ctx, manifest)
	}
}

type completion struct {
	registry Registry
	dir      cachedir.Dir
	progress *ui.Progress
}

func (c completion) of(ctx context.Context, manifest *cache.Image) (completed *cache.Image, release func(), err error) {
	var opened []*layer
	release = func() {
		for _, l := range opened {
			l.file.Close()
		}
	}
	for _, blob := range manifest.Layers {
		if l := c.begun(blob); l != nil {
			opened = append(opened, l)
		}
	}
	if len(opened) == 0 {
		return manifest, release, nil
	}
	completed, err = c.replaceLayers(ctx, manifest, opened)
	if err != nil {
		release()
		return nil, nil, err
	}
	return completed, release, nil
}

// begun returns a layer of which enough has been fetched, or nil.
func (c completion) begun(blob cache.Blob) *layer {
	if !chunked.Is(blob.Annotations) {
		return nil
	}
	path := newestNamed(c.dir.Path(cachedir.Lazy), blob.Digest.Hex)
	if path == "" {
		return nil
	}
	l, err := openStored(path, blob)
	if err != nil {
		return nil
	}
	var fetched int64
	for _, b := range l.blocks {
		if b.isWritten() {
			fetched += b.compressedSize()
		}
	}
	if float64(fetched) < minFetchedShare*float64(blob.Size) {
		l.file.Close()
		return nil
	}
	return l
}

func (c completion) replaceLayers(ctx context.Context, manifest *cache.Image, begun []*layer) (*cache.Image, error) {
	config, err := manifest.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	completed := *manifest
	completed.Layers = slices.Clone(manifest.Layers)
	for n, blob := range manifest.Layers {
		i := slices.IndexFunc(begun, func(l *layer) bool { return l.Digest == blob.Digest })
		if i < 0 {
			continue
		}
		// If the registry serves no ranges, or anything else is amiss, the download has its own way or its own error.
		if plain, err := c.plain(ctx, begun[i], config.RootFS.DiffIDs[n]); err == nil {
			completed.Layers[n] = plain
		}
	}
	return completed.Sealed(), nil
}

// plain returns a layer as a tar stream, whose digest is its diff ID.
func (c completion) plain(ctx context.Context, l *layer, diffID v1.Hash) (cache.Blob, error) {
	table, err := chunked.Locate(l.Annotations)
	if err != nil {
		return cache.Blob{}, err
	}
	compressed, err := readRange(ctx, c.registry, l.Blob, table.TarSplit)
	if err != nil {
		return cache.Blob{}, err
	}
	split := chunked.TarSplit(compressed)
	size, err := split.Size()
	if err != nil {
		return cache.Blob{}, err
	}

	descriptor := v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: diffID, Size: size}
	open := func(ctx context.Context) (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(c.assemble(ctx, w, l, split)) }()
		return cache.ReadCloser(cache.Verified(r, descriptor), r.Close), nil
	}
	return cache.Blob{Descriptor: descriptor, Open: open}, nil
}

func (c completion) assemble(ctx context.Context, w io.Writer, l *layer, split chunked.TarSplit) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, b := range l.blocks {
		if !b.isWritten() {
			c.progress.Expect(b.compressedSize())
		}
	}
	out := bufio.NewWriterSize(w, assemblyBufferSize)
	content := &blockReader{
		rest: l.blocks,
		get:  func(b *block) ([]byte, error) { return c.contentOf(ctx, b) },
	}
	if err := split.Assemble(out, content); err != nil {
		return err
	}
	return out.Flush()
}

// contentOf returns a block from the layer's file, or else from the registry.
func (c completion) contentOf(ctx context.Context, b *block) ([]byte, error) {
	content := make([]byte, b.size)
	if b.isWritten() && b.load(content) {
		return content, nil
	}
	for range maxCorrupt {
		compressed, err := readRange(ctx, c.registry, b.layer.Blob, chunked.Range{Start: b.start(), End: b.end()})
		if err != nil {
			return nil, err
		}
		if err := b.unpack(compressed, content); !errors.Is(err, chunked.ErrCorrupt) {
			c.progress.Advance(b.compressedSize())
			return content, err
		}
	}
	return nil, errCorrupt(b.layer)
}

// blockReader reads the content of blocks in order, and gets the next few meanwhile.
type blockReader struct {
	rest    []*block
	get     func(*block) ([]byte, error)
	pending []chan gotten
	current []byte
}

type gotten struct {
	content []byte
	err     error
}

func (r *blockReader) Read(p []byte) (int, error) {
	if len(r.current) == 0 {
		r.getAhead()
		if len(r.pending) == 0 {
			return 0, io.EOF
		}
		next := <-r.pending[0]
		r.pending = r.pending[1:]
		if next.err != nil {
			return 0, next.err
		}
		r.current = next.content
	}
	n := copy(p, r.current)
	r.current = r.current[n:]
	return n, nil
}

func (r *blockReader) getAhead() {
	for len(r.rest) > 0 && len(r.pending) < connections {
		b := r.rest[0]
		r.rest = r.rest[1:]
		result := make(chan gotten, 1)
		r.pending = append(r.pending, result)
		go func() {
			content, err := r.get(b)
			result <- gotten{content: content, err: err}
		}()
	}
}
