package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
)

func (s *Store) blobPath(digest v1.Hash) string {
	return filepath.Join(s.dir, cache.LayoutPath(digest))
}

// blob returns a stored blob, whose digest is checked as it is read.
func (s *Store) blob(descriptor v1.Descriptor) cache.Blob {
	open := func(context.Context) (io.ReadCloser, error) {
		file, err := os.Open(s.blobPath(descriptor.Digest))
		if err != nil {
			return nil, err
		}
		return blobReader{file: file, verified: cache.Verified(file, descriptor)}, nil
	}
	return cache.Blob{Descriptor: descriptor, Open: open}
}

// blobReader deletes its file if that proves corrupt, so that the image is a miss from then on.
type blobReader struct {
	file     *os.File
	verified io.Reader
}

func (r blobReader) Read(p []byte) (int, error) {
	n, err := r.verified.Read(p)
	if errors.Is(err, cache.ErrCorrupt) {
		os.Remove(r.file.Name())
	}
	return n, err
}

func (r blobReader) Close() error {
	return r.file.Close()
}

// statBlob checks that a blob's file exists and has the right size.
func (s *Store) statBlob(descriptor v1.Descriptor) error {
	info, err := os.Stat(s.blobPath(descriptor.Digest))
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	if missing || info.Size() != descriptor.Size {
		return fmt.Errorf("blob %s is missing or cut short", descriptor.Digest)
	}
	return nil
}

// verifyBlob reads a blob's file, and checks its digest.
func (s *Store) verifyBlob(ctx context.Context, descriptor v1.Descriptor) error {
	file, err := os.Open(s.blobPath(descriptor.Digest))
	if err != nil {
		return err
	}
	defer file.Close()

	if _, err := io.Copy(io.Discard, cache.Verified(file, descriptor)); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *Store) writeBlob(ctx context.Context, blob cache.Blob) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	return safefile.Copy(s.blobPath(blob.Digest), cache.Verified(content, blob.Descriptor))
}
