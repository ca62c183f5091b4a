package published

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

func indexRef(subject cache.Ref) cache.Ref {
	return subject.With(cache.Tag{Kind: cache.AttachedTag, ID: strings.TrimPrefix(subject.Tag, "sha256:")}.String())
}

// List returns those of a manifest, which is given by its digest.
func List(ctx context.Context, client *registry.Client, subject cache.Ref) (referrers []*cache.Image, err error) {
	listed, _, err := client.Referrers(ctx, subject)
	if err != nil {
		return nil, err
	}
	tagged, err := readIndex(ctx, client, subject)
	for _, descriptor := range append(listed, tagged.Manifests...) {
		if slices.ContainsFunc(referrers, func(other *cache.Image) bool { return other.Digest() == descriptor.Digest }) {
			continue
		}
		if manifest, err := client.Get(ctx, subject.At(descriptor.Digest)); err == nil {
			referrers = append(referrers, manifest)
		} else if !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
	}
	return referrers, err
}

func readIndex(ctx context.Context, client *registry.Client, subject cache.Ref) (cache.Document, error) {
	raw, err := client.Manifest(ctx, indexRef(subject))
	if errors.Is(err, cache.ErrNotFound) {
		return cache.Document{SchemaVersion: 2, MediaType: types.OCIImageIndex}, nil
	} else if err != nil {
		return cache.Document{}, err
	}
	return cache.ParseDocument(raw)
}

// Attach puts a manifest in a repository, where it is then found by its subject.
func Attach(ctx context.Context, client *registry.Client, repo string, manifest *cache.Image) error {
	if manifest.Subject == nil {
		return nil // It is about nothing.
	}
	subject := cache.Ref{Repo: repo}.At(manifest.Subject.Digest)
	if err := client.Put(ctx, repo, manifest); err != nil {
		return err
	}
	if err := client.Tag(ctx, subject.At(manifest.Digest()), manifest); err != nil {
		return err
	}
	if _, hasAPI, err := client.Referrers(ctx, subject); hasAPI || err != nil {
		return err
	}
	index, err := readIndex(ctx, client, subject)
	if err != nil || slices.ContainsFunc(index.Manifests, func(d v1.Descriptor) bool { return d.Digest == manifest.Digest() }) {
		return err
	}
	entry := manifest.Descriptor()
	entry.ArtifactType, entry.Annotations = cmp.Or(manifest.ArtifactType, string(manifest.Config.MediaType)), manifest.Annotations
	index.Manifests = append(index.Manifests, entry)
	raw, _ := json.Marshal(index) // It holds only strings and numbers.
	old, noOld := client.Head(ctx, indexRef(subject))
	if err := client.Tag(ctx, indexRef(subject), &cache.Image{Raw: raw, MediaType: types.OCIImageIndex}); err != nil {
		return err
	}
	if noOld == nil {
		_ = client.Delete(ctx, repo, old) // Who may push often may not delete, and it is a few bytes.
	}
	return nil
}
