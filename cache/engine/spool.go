package engine

import (
	"context"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// copyBufferSize keeps the system calls few while gigabytes of layers are copied.
const copyBufferSize = 256 << 10

// spool writes content to a new file in dir. The blob has a size, but no digest or media type.
func spool(content io.Reader, dir string) (cache.Blob, error) {
	file, err := os.CreateTemp(dir, "spool")
	if err != nil {
		return cache.Blob{}, err
	}
	// Hide the file's ReadFrom, which would use a small buffer of its own.
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, copyBufferSize))
	if err != nil {
		file.Close()
		return cache.Blob{}, err
	}
	if err := file.Close(); err != nil {
		return cache.Blob{}, err
	}
	return cache.FileBlob(v1.Descriptor{Size: size}, file.Name()), nil
}

// withSize returns a copy of a blob that knows its size, by spooling it to dir.
func withSize(ctx context.Context, blob cache.Blob, dir string) (cache.Blob, error) {
	content, err := blob.Open(ctx)
	if err != nil {
		return cache.Blob{}, err
	}
	defer content.Close()

	spooled, err := spool(content, dir)
	if err != nil {
		return cache.Blob{}, err
	}
	blob.Size = spooled.Size
	blob.Open = spooled.Open
	return blob, nil
}
