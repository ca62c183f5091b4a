package pack

import (
	"context"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
)

// Prefetching returns a blob of the same layer, of which stargz-snapshotter fetches ahead what the plan says.
func (o Options) Prefetching(ctx context.Context, layer cache.Blob, plan *chunked.Prefetch) (cache.Blob, error) {
	if !plan.NeedsCopy() {
		layer.Annotations = plan.InPlace(layer.Annotations)
		return layer, nil
	}
	original, err := o.spool(ctx, layer)
	if err != nil {
		return cache.Blob{}, err
	}
	defer original.Close()

	file, err := os.CreateTemp(o.Dir, "blob")
	if err != nil {
		return cache.Blob{}, err
	}
	defer file.Close()
	digester := digest.SHA256.Digester()
	descriptor := layer.Descriptor
	descriptor.Annotations, err = plan.Write(io.MultiWriter(file, digester.Hash()), original)
	if err != nil {
		return cache.Blob{}, err
	}
	descriptor.Digest = hashOf(digester)
	descriptor.Size, err = file.Seek(0, io.SeekCurrent)
	if err != nil {
		return cache.Blob{}, err
	}
	return cache.FileBlob(descriptor, file.Name()), file.Close()
}

// spool copies a blob to a file that is gone once it is closed.
func (o Options) spool(ctx context.Context, blob cache.Blob) (*os.File, error) {
	content, err := blob.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()

	file, err := os.CreateTemp(o.Dir, "spool")
	if err != nil {
		return nil, err
	}
	os.Remove(file.Name())
	if _, err := io.Copy(file, content); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
