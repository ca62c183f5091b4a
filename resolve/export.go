package resolve

import (
	"context"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

// ExportFiles writes the files of one image into dir. It builds nothing, and needs no engine for an image
// that a registry or the local store has.
func (r *Resolver) ExportFiles(ctx context.Context, name, dir string) (Result, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return Result{}, fault.Invalid("%s is not a folder: name one with -o, or pass --format oci for an archive", dir)
	}
	return r.export(ctx, name, func(image *project.Image, m *made) error {
		if m.packed == nil {
			if err := r.unpack(ctx, image, m, nil); err != nil {
				return err
			}
			return pack.Extract(ctx, m.unpacked[0], dir)
		}
		manifest, err := r.platformOf(m.packed)
		if err != nil {
			return err
		}
		return r.withLayers(ctx, image, manifest, func(readable *cache.Image) (err error) {
			var unpacked v1.Image
			if unpacked, err = readable.Unpacked(ctx); err == nil {
				err = pack.Extract(ctx, unpacked, dir)
			}
			return err
		})
	})
}

// ExportArchive writes one image as an OCI archive, which Import and `docker load` read.
func (r *Resolver) ExportArchive(ctx context.Context, name, path string) (Result, error) {
	return r.export(ctx, name, func(image *project.Image, m *made) error {
		packed, err := r.packAsBuilt(ctx, image, m)
		if err != nil {
			return err
		}
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return fault.Invalid("%s is not a plain file: name the archive's own path with -o", path)
		}
		for try := 1; ; try++ {
			err := writeArchive(ctx, path, image.Ref, packed)
			if try == archiveTries || !errors.Is(err, cache.ErrCorrupt) || !errors.Is(err, fault.ErrRegistry) {
				return err
			}
		}
	})
}

// archiveTries is how often an archive is begun, when its layers arrive corrupt.
const archiveTries = 3

func writeArchive(ctx context.Context, path string, ref cache.Ref, packed *cache.Image) error {
	archive, w := io.Pipe()
	defer archive.Close()
	go func() { w.CloseWithError(cache.WriteArchive(ctx, w, ref, packed)) }()
	return safefile.Copy(path, archive)
}

func (r *Resolver) export(ctx context.Context, name string, write func(*project.Image, *made) error) (Result, error) {
	image, err := r.one(ctx, name)
	if err != nil {
		return Result{}, err
	}
	unlock, err := r.lockKey(ctx, image)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	m, err := r.obtain(ctx, image)
	if err != nil {
		return Result{}, err
	}
	defer m.cleanUp()
	if err := write(image, m); err != nil || m.packed == nil {
		return resultOf(image, Hit, m.engineImage), err
	}
	return resultOf(image, Hit, m.packed.Digest().String()), nil
}

// Import puts the images of an archive that ExportArchive wrote into the local store, where their keys then hit.
func (r *Resolver) Import(ctx context.Context, path string) ([]Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	defer file.Close()
	archived, err := local.ReadArchive(ctx, file)
	if err == nil && len(archived) == 0 {
		err = errors.New("it holds no image")
	}
	if err != nil {
		return nil, fault.Invalid("%s is not a whole OCI archive (%w): make one with `imgkey export --format oci`", path, err)
	}
	var results []Result
	for _, entry := range archived {
		meta := entry.Image.Meta()
		if err := cache.CheckKey(entry.Ref, meta.Key); err != nil {
			return results, err
		}
		if meta.Key == "" || entry.Ref.Tag == "" {
			return results, fault.Invalid("%s holds an image that records no key: make it with `imgkey export --format oci`", path)
		}
		if err := r.storeAs(ctx, entry.Ref, entry.Image); errors.Is(err, cache.ErrCorrupt) {
			return results, fault.Invalid("%s is damaged (%w): export it again", path, err)
		} else if err != nil {
			return results, err
		}
		results = append(results, Result{Name: site.Name(entry.Ref, meta), Key: meta.Key, Ref: entry.Ref.String(), Digest: entry.Image.Digest().String(), Status: Hit})
	}
	return results, nil
}
