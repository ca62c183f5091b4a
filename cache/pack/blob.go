package pack

import (
	"context"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/pgzip"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
)

// copyBufferSize keeps the calls few while gigabytes of layers are copied.
const copyBufferSize = 256 << 10

// compress writes a layer to a new compressed blob.
func (o Options) compress(ctx context.Context, open opener) (cache.Blob, error) {
	content, err := open()
	if err != nil {
		return cache.Blob{}, err
	}
	defer content.Close()
	w, err := o.newBlobWriter(ctx)
	if err != nil {
		return cache.Blob{}, err
	}
	if err := copyThrough(w, content, make([]byte, copyBufferSize)); err != nil {
		w.abort()
		return cache.Blob{}, err
	}
	return w.finish()
}

// copyThrough copies r to w through buffer. It hides r's WriteTo, with which io.CopyBuffer would ignore the buffer.
func copyThrough(w io.Writer, r io.Reader, buffer []byte) error {
	_, err := io.CopyBuffer(w, struct{ io.Reader }{r}, buffer)
	return err
}

// blobWriter compresses into a file, on every core. The caller must call finish or abort.
type blobWriter struct {
	ctx        context.Context // Write fails once it has ended
	file       *os.File
	digester   digest.Digester // of the compressed bytes
	compressor io.WriteCloser
	mediaType  types.MediaType
}

func (o Options) newBlobWriter(ctx context.Context) (*blobWriter, error) {
	file, err := os.CreateTemp(o.Dir, "blob")
	if err != nil {
		return nil, err
	}
	w := &blobWriter{ctx: ctx, file: file, digester: digest.SHA256.Digester()}
	out := io.MultiWriter(file, w.digester.Hash())
	switch {
	case o.Compression == cache.Gzip:
		w.compressor = pgzip.NewWriter(out)
		w.mediaType = types.OCILayer
	case o.Lazy != "":
		w.compressor = newChunkedWriter(o.Lazy, out)
		w.mediaType = types.OCILayerZStd
	default:
		w.compressor = newFrameWriter(out)
		w.mediaType = types.OCILayerZStd
	}
	return w, nil
}

func (w *blobWriter) Write(p []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	return w.compressor.Write(p)
}

// finish closes the file, and returns it as a blob.
func (w *blobWriter) finish() (cache.Blob, error) {
	defer w.file.Close()
	if err := w.compressor.Close(); err != nil {
		return cache.Blob{}, err
	}
	size, err := w.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return cache.Blob{}, err
	}
	if err := w.file.Close(); err != nil {
		return cache.Blob{}, err
	}

	descriptor := v1.Descriptor{MediaType: w.mediaType, Size: size, Digest: hashOf(w.digester)}
	if lazy, ok := w.compressor.(*chunkedWriter); ok {
		descriptor.Annotations = lazy.annotations
	}
	return cache.FileBlob(descriptor, w.file.Name()), nil
}

// abort ends the compressor's goroutines and closes the file, after a failure.
func (w *blobWriter) abort() {
	w.compressor.Close()
	w.file.Close()
}

func hashOf(digester digest.Digester) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: digester.Digest().Encoded()}
}
