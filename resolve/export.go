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

// An exporter writes an image somewhere, and returns its digest.
type exporter func(target.Target, artifact.Artifact) (string, error)

func (r *Resolver) export(ctx context.Context, name string, write exporter) (Result, error) {
	t, err := r.one(ctx, name)
	if err != nil {
		return Result{}, err
	}
	unlock, err := r.lock(ctx, t)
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
		result, err := r.importImage(ctx, path, entry.Ref, entry.Image)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
}

func (r *Resolver) importImage(ctx context.Context, path string, ref cache.Ref, image *cache.Image) (Result, error) {
	const remedy = "make it with `imgkey export --format oci`"
	meta := image.Meta()
	if err := cache.CheckKey(ref, meta.Key); err != nil {
		return Result{}, err
	}
	if meta.Key == "" || ref.Tag == "" {
		return Result{}, fault.Invalid("%s holds an image that records no key: %s", path, remedy)
	}
	_, nameErr := reference.Parse(ref.String())
	keyErr := digest.Digest(meta.Key).Validate()
	if nameErr != nil || keyErr != nil || ref.IsDigest() {
		return Result{}, fault.Invalid("%s names its image %q with the key %q, which cannot be: %s",
			path, ref, meta.Key, remedy)
	}
	t := target.Target{Name: filepath.Base(ref.Repo), Variant: meta.Variant, Key: meta.Key, Ref: ref}
	found, err := place.Store{Machine: r.machine}.Put(ctx, t, artifact.Read(image), flow.KeepFirst)
	if errors.Is(err, cache.ErrCorrupt) {
		return Result{}, fault.Invalid("%s is damaged (%w): export it again", path, err)
	}
	return resultOf(t, Hit, found), err
}
