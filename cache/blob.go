package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// ErrCorrupt means that a blob's bytes are not those that its digest names.
var ErrCorrupt = errors.New("its content does not match its digest")

// Blob is a layer or a config, and the way to its bytes.
type Blob struct {
	v1.Descriptor
	Open func(context.Context) (io.ReadCloser, error)
	Repo string // a repository that has it, from which a registry may mount it
}

// Hash returns the digest of data.
func Hash(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: digest.FromBytes(data).Encoded()}
}

// BytesBlob returns a blob that is held in memory.
func BytesBlob(mediaType types.MediaType, data []byte) Blob {
	return Blob{
		Descriptor: v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: Hash(data)},
		Open:       func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
	}
}

// FileBlob returns a blob that is the file at path.
func FileBlob(descriptor v1.Descriptor, path string) Blob {
	return Blob{Descriptor: descriptor, Open: func(context.Context) (io.ReadCloser, error) { return os.Open(path) }}
}

// MaxDocument bounds a manifest or a config that is read into memory. Registries stop at half of it.
const MaxDocument = 8 << 20

// Bytes reads a small blob whole.
func (b Blob) Bytes(ctx context.Context) ([]byte, error) {
	if b.Size > MaxDocument {
		return nil, fmt.Errorf("%s is too large for a config or a manifest", b.Digest)
	}
	content, err := b.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// Uncompressed opens a layer as a tar stream.
func (b Blob) Uncompressed(ctx context.Context) (io.ReadCloser, error) {
	content, err := b.Open(ctx)
	if err != nil {
		return nil, err
	}
	switch b.Compression() {
	case Zstd:
		decoder, err := zstd.NewReader(content)
		if err != nil {
			return nil, errors.Join(err, content.Close())
		}
		return ReadCloser(decoder, func() error { decoder.Close(); return content.Close() }), nil
	case Gzip:
		decoder, err := gzip.NewReader(content)
		if err != nil {
			return nil, errors.Join(err, content.Close())
		}
		return ReadCloser(decoder, content.Close), nil
	default:
		return content, nil
	}
}

// Compression is how a layer is compressed. Its values are those of imgkey.yaml.
type Compression string

// The compressions.
const (
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

// Compression returns the layer's compression, or nothing if it has none.
func (b Blob) Compression() Compression {
	switch b.MediaType {
	case types.OCILayerZStd:
		return Zstd
	case types.OCILayer, types.DockerLayer:
		return Gzip
	default:
		return ""
	}
}

// ReadCloser gives a reader a way to be closed.
func ReadCloser(r io.Reader, closeIt func() error) io.ReadCloser { return readCloser{r, closeIt} }

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// Verified returns a reader that ends in ErrCorrupt, not io.EOF, unless it has read what the descriptor names.
// It holds back the last bytes until it knows, so that a reader who counts them cannot miss the error.
func Verified(r io.Reader, want v1.Descriptor) io.Reader {
	return &verifier{r: r, want: want.Digest, left: want.Size, sum: digest.SHA256.Digester()}
}

type verifier struct {
	r    io.Reader
	want v1.Hash
	left int64
	sum  digest.Digester
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.sum.Hash().Write(p[:n])
	v.left -= int64(n)
	if (v.left <= 0 || err == io.EOF) && (v.left != 0 || v.sum.Digest().String() != v.want.String()) {
		return 0, fmt.Errorf("blob %s: %w", v.want, ErrCorrupt)
	}
	return n, err
}
