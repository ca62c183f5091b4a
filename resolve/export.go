package resolve

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// ExportFiles writes the files of one image into dir. It builds nothing, and needs no engine for an image
// that a registry or the local store has.
func (r *Resolver) ExportFiles(ctx context.Context, name, dir string) (Result, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return Result{}, fault.Invalid("%s is not a folder: name one with -o, or pass --format oci for an archive", dir)
	}
	return r.export(ctx, name, func(t target.Target, image artifact.Artifact) (string, error) {
		return r.machine.WriteFiles(ctx, t, image, dir)
	})
}

// ExportArchive writes one image as an OCI archive, which Import and `docker load` read.
func (r *Resolver) ExportArchive(ctx context.Context, name, path string) (Result, error) {
	return r.export(ctx, name, func(t target.Target, image artifact.Artifact) (string, error) {
		return place.WriteArchive(ctx, t, image, path)
	})
}

func (r *Resolver) export(ctx context.Context, name string, write func(target.Target, artifact.Artifact) (string, error)) (Result, error) {
	t, err := r.one(ctx, name)
	if err != nil {
		return Result{}, err
	}
	unlock, err := r.gate().Lock(ctx, t)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	image, err := flow.Get(ctx, r.sources(), t)
	if err != nil {
		return Result{}, r.explainAbsence(ctx, t, err)
	}
	defer image.Close()
	t = t.Holding(cmp.Or(image.Meta().Key, t.Key))
	digest, err := write(t, image)
	return resultOf(t, Hit, flow.Found{Digest: digest}), err
}

// Import puts the images of an archive that ExportArchive wrote into the local store, where their keys then hit.
func (r *Resolver) Import(ctx context.Context, path string) ([]Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalid("%w: name an archive that `imgkey export --format oci` wrote", err)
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
		if _, err := reference.Parse(entry.Ref.String()); err != nil || entry.Ref.IsDigest() || digest.Digest(meta.Key).Validate() != nil {
			return results, fault.Invalid("%s names its image %q with the key %q, which cannot be: make it with `imgkey export --format oci`", path, entry.Ref, meta.Key)
		}
		t := target.Target{Name: filepath.Base(entry.Ref.Repo), Variant: meta.Variant, Key: meta.Key, Ref: entry.Ref}
		found, err := place.Store{Machine: *r.machine}.Put(ctx, t, artifact.Read(entry.Image), flow.KeepFirst)
		if errors.Is(err, cache.ErrCorrupt) {
			return results, fault.Invalid("%s is damaged (%w): export it again", path, err)
		} else if err != nil {
			return results, err
		}
		results = append(results, resultOf(t, Hit, found))
	}
	return results, nil
}
