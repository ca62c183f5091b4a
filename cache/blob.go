package cache

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// MaxDocument is the largest manifest or config that is read into memory. It is twice what registries accept.
const MaxDocument = 8 << 20

// Blob is a layer or a config. Its content is read on demand.
type Blob struct {
	v1.Descriptor
	Open func(context.Context) (io.ReadCloser, error)
	Repo string // a repository that has the blob, from which a registry may mount it
}

// Hash returns the digest of data.
func Hash(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: digest.FromBytes(data).Encoded()}
}

// BytesBlob returns a blob that is held in memory.
func BytesBlob(mediaType types.MediaType, data []byte) Blob {
	return Blob{
		Descriptor: v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: Hash(data)},
		Open: func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(data)), nil
		},
	}
}

// FileBlob returns a blob whose content is the file at path.
func FileBlob(descriptor v1.Descriptor, path string) Blob {
	return Blob{
		Descriptor: descriptor,
		Open: func(context.Context) (io.ReadCloser, error) {
			return os.Open(path)
		},
	}
}

// Bytes reads a config or a manifest into memory.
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

// Compression is how a layer is compressed. Its values are those of imgkey.yaml.
type Compression string

// The supported compressions.
const (
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

// Compression returns the layer's compression, or "" for a plain tar.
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

// Uncompressed opens a layer as a tar stream.
func (b Blob) Uncompressed(ctx context.Context) (io.ReadCloser, error) {
	content, err := b.Open(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := decompress(content, b.Compression())
	if err != nil {
		content.Close()
		return nil, err
	}
	return stream, nil
}

// decompress returns the decompressed content. Closing the result closes content.
func decompress(content io.ReadCloser, compression Compression) (io.ReadCloser, error) {
	switch compression {
	case Zstd:
		decoder, err := zstd.NewReader(content)
		if err != nil {
			return nil, err
		}
		closeBoth := func() error {
			decoder.Close()
			return content.Close()
		}
		return ReadCloser(decoder, closeBoth), nil
	case Gzip:
		decoder, err := gzip.NewReader(content)
		if err != nil {
			return nil, err
		}
		return ReadCloser(decoder, content.Close), nil
	default:
		return content, nil
	}
}

// ReadCloser returns a reader of r whose Close calls closeFunc.
func ReadCloser(r io.Reader, closeFunc func() error) io.ReadCloser {
	return readCloser{Reader: r, close: closeFunc}
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error {
	return r.close()
}
