package rootfs

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

const (
	// maxScans bounds the memory of a scan, since each compressed layer needs a decoder's buffers.
	maxScans = 4
	// hashBufferSize is small enough to stay in a core's cache between the read and the hash.
	hashBufferSize = 256 << 10
	// readBufferSize gathers the small reads of tar headers.
	readBufferSize = 64 << 10
)

// Of reads an image, and returns its layers and its files.
func Of(ctx context.Context, image v1.Image) ([]v1.Layer, FS, error) {
	layers, err := image.Layers()
	if err != nil {
		return nil, FS{}, err
	}
	scanned, err := Scan(ctx, layers)
	if err != nil {
		return nil, FS{}, err
	}
	fsys, err := Stack(scanned)
	if err != nil {
		return nil, FS{}, err
	}
	return layers, fsys, nil
}

// Scan reads the layers concurrently, and hashes their files.
func Scan(ctx context.Context, layers []v1.Layer) ([]Layer, error) {
	scanned := make([]Layer, len(layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxScans))
	for i, layer := range layers {
		group.Go(func() error {
			return scanned[i].scan(ctx, layer, i)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return scanned, nil
}

// scan fills l from a layer that has this index in its image.
func (l *Layer) scan(ctx context.Context, layer v1.Layer, index int) error {
	buffer := make([]byte, hashBufferSize)
	return eachEntry(ctx, layer, func(entry int, header *tar.Header, content io.Reader) error {
		file := l.Add(header, Position{Layer: index, Entry: entry})
		if file == nil {
			return nil
		}
		hash := sha256.New()
		if strings.HasSuffix(header.Name, ".pyc") {
			file.CompiledAt = readCompiledAt(io.TeeReader(content, hash))
		}
		// The wrapper hides any WriteTo method, which would bypass the buffer.
		if _, err := io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer); err != nil {
			return err
		}
		hash.Sum(file.Digest[:0])
		return nil
	})
}

// EachContent reads the layers again, and visits the wanted files in the order in which the layers hold them.
func EachContent(ctx context.Context, layers []v1.Layer, wanted []*Inode, visit func(*Inode, io.Reader) error) error {
	wantedAt := map[Position]*Inode{}
	layerNeeded := map[int]bool{}
	for _, file := range wanted {
		wantedAt[file.At] = file
		layerNeeded[file.At.Layer] = true
	}
	for i, layer := range layers {
		if !layerNeeded[i] {
			continue
		}
		err := eachEntry(ctx, layer, func(entry int, _ *tar.Header, content io.Reader) error {
			file := wantedAt[Position{Layer: i, Entry: entry}]
			if file == nil {
				return nil
			}
			return visit(file, content)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// entryVisitor is called with each entry of a layer, and its index.
type entryVisitor func(entry int, header *tar.Header, content io.Reader) error

func eachEntry(ctx context.Context, layer v1.Layer, visit entryVisitor) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()

	archive := tar.NewReader(bufio.NewReaderSize(stream, readBufferSize))
	for entry := 0; ; entry++ {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := visit(entry, header, archive); err != nil {
			return err
		}
	}
	// Read to the end, because that is where a stream checks its digest.
	_, err = io.Copy(io.Discard, stream)
	return err
}
