package pack

import (
	"context"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/pgzip"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
)

const copySize = 256 << 10

func (o Options) compress(ctx context.Context, content io.Reader) (cache.Blob, error) {
	w, err := o.newBlob(ctx)
	if err != nil {
		return cache.Blob{}, err
	}
	_, err = io.CopyBuffer(w, struct{ io.Reader }{content}, make([]byte, copySize))
	return w.finish(err)
}

// blobWriter compresses into a file, on every core.
type blobWriter struct {
	stopped    func() error
	file       *os.File
	sum        digest.Digester
	compressor io.WriteCloser
	mediaType  types.MediaType
}

func (o Options) newBlob(ctx context.Context) (*blobWriter, error) {
	file, err := os.CreateTemp(o.Dir, "blob")
	if err != nil {
		return nil, err
	}
	w := &blobWriter{stopped: func() error { return context.Cause(ctx) }, file: file, sum: digest.SHA256.Digester()}
	out := io.MultiWriter(file, w.sum.Hash())
	switch {
	case o.Compression == cache.Gzip:
		w.compressor, w.mediaType = pgzip.NewWriter(out), types.OCILayer
	case o.Lazy:
		w.compressor, w.mediaType = newChunkedWriter(out), types.OCILayerZStd
	default:
		w.compressor, w.mediaType = newFrames(out), types.OCILayerZStd
	}
	return w, nil
}

func (w *blobWriter) Write(p []byte) (int, error) {
	if err := w.stopped(); err != nil {
		return 0, err
	}
	return w.compressor.Write(p)
}

// finish closes the blob. It returns the error of the writing, if there was one.
func (w *blobWriter) finish(writing error) (cache.Blob, error) {
	closing := w.compressor.Close()
	size, seeking := w.file.Seek(0, io.SeekCurrent)
	if err := errors.Join(seeking, w.file.Close()); writing == nil {
		writing = errors.Join(closing, err)
	}
	descriptor := v1.Descriptor{MediaType: w.mediaType, Size: size, Digest: hashOf(w.sum)}
	if lazy, ok := w.compressor.(*chunkedWriter); ok {
		descriptor.Annotations = lazy.annotations
	}
	return cache.FileBlob(descriptor, w.file.Name()), writing
}

func hashOf(sum digest.Digester) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: sum.Digest().Encoded()}
}
