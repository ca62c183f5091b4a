package published

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

// referrerKind is whatever else names the image as its subject, such as a signature of cosign's or Notation's.
func referrerKind() *Kind {
	list := func(ctx context.Context, r Repo, of v1.Hash) ([]Attachment, error) {
		return r.referrers(ctx, of, func(manifest *cache.Image) bool { return !isAttestation(manifest) })
	}
	return &Kind{Name: "referrer", Copied: true, list: list, put: putReferrer}
}

// referrersTag is where the distribution spec lists a manifest's referrers in a registry that has no API for them.
func referrersTag(subject v1.Hash) string {
	return cache.Tag{Kind: cache.AttachedTag, ID: subject.Hex}.String()
}

func (r Repo) referrers(ctx context.Context, of v1.Hash, wanted func(*cache.Image) bool) ([]Attachment, error) {
	listed, _, err := r.Client.Referrers(ctx, r.at(of))
	if err != nil {
		return nil, err
	}
	return r.readReferrers(ctx, of, listed, wanted)
}

// readReferrers reads those that the API has listed, and those under the tag.
func (r Repo) readReferrers(
	ctx context.Context, of v1.Hash, listed []v1.Descriptor, wanted func(*cache.Image) bool,
) ([]Attachment, error) {
	index, _, err := r.referrersIndex(ctx, of)
	if err != nil {
		return nil, err
	}
	var all []Attachment
	seen := map[v1.Hash]bool{}
	for _, descriptor := range slices.Concat(listed, index.Manifests) {
		if seen[descriptor.Digest] {
			continue
		}
		seen[descriptor.Digest] = true
		manifest, err := r.Client.Get(ctx, r.at(descriptor.Digest))
		if errors.Is(err, cache.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if manifest.Subject != nil && wanted(manifest) {
			all = append(all, Attachment{Manifest: manifest})
		}
	}
	return all, nil
}

// referrersIndex also returns the index's digest, which is the zero hash if there is none.
func (r Repo) referrersIndex(ctx context.Context, subject v1.Hash) (cache.Document, v1.Hash, error) {
	raw, err := r.Client.Manifest(ctx, r.ref(referrersTag(subject)))
	if errors.Is(err, cache.ErrNotFound) {
		return cache.Document{SchemaVersion: 2, MediaType: types.OCIImageIndex}, v1.Hash{}, nil
	}
	if err != nil {
		return cache.Document{}, v1.Hash{}, err
	}
	index, err := cache.ParseDocument(raw)
	return index, cache.Hash(raw), err
}

// putReferrer needs its subject to be there already, or GitLab refuses it.
func putReferrer(ctx context.Context, r Repo, referrer Attachment) error {
	manifest := referrer.Manifest
	if err := r.put(ctx, manifest.Digest().String(), manifest); err != nil {
		return err
	}
	_, hasAPI, err := r.Client.Referrers(ctx, r.at(referrer.Of))
	if hasAPI || err != nil && !registry.IsDenied(err) {
		return err
	}

	index, old, err := r.referrersIndex(ctx, referrer.Of)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(index.Manifests, func(d v1.Descriptor) bool { return d.Digest == manifest.Digest() }) {
		return nil
	}
	entry := manifest.Descriptor()
	entry.ArtifactType = cmp.Or(manifest.ArtifactType, string(manifest.Config.MediaType))
	entry.Annotations = manifest.Annotations
	index.Manifests = append(index.Manifests, entry)
	raw, _ := json.Marshal(index) // It holds only strings and numbers.

	updated := &cache.Image{Raw: raw, MediaType: types.OCIImageIndex}
	if err := r.Client.Tag(ctx, r.ref(referrersTag(referrer.Of)), updated); err != nil {
		return err
	}
	if old != (v1.Hash{}) {
		_ = r.Delete(ctx, old) // Who may push often may not delete, and it is a few bytes.
	}
	return nil
}

// Untagged returns the attachments that only the referrers API lists, and theirs in turn. It also reports whether the
// registry lets that API be used.
func (r Repo) Untagged(ctx context.Context, of v1.Hash) (all []v1.Hash, hasAPI bool, err error) {
	listed, hasAPI, err := r.Client.Referrers(ctx, r.at(of))
	if registry.IsDenied(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	for _, referrer := range listed {
		further, _, err := r.Untagged(ctx, referrer.Digest)
		if err != nil {
			return nil, false, err
		}
		all = append(all, referrer.Digest)
		all = append(all, further...)
	}
	return all, hasAPI, nil
}
