package published

import (
	"context"
	"reflect"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// signatureKind is what cosign keeps under a tag of the image's digest: signatures, attestations and SBOMs.
func signatureKind() *Kind {
	return &Kind{Name: "signature", Copied: true, list: listSignatures, put: putSignature}
}

func listSignatures(ctx context.Context, r Repo, of v1.Hash) ([]Attachment, error) {
	tags, err := r.Client.Tags(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	var all []Attachment
	for _, tag := range tags {
		// With no suffix, it is the index of the image's referrers.
		if parsed := cache.ParseTag(tag); parsed.Kind != cache.AttachedTag || parsed.ID != of.Hex || parsed.Variant == "" {
			continue
		}
		found, err := r.tagged(ctx, tag)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// putSignature keeps the signatures that are there already, since cosign puts them all in one manifest.
func putSignature(ctx context.Context, r Repo, signature Attachment) error {
	existing, err := r.tagged(ctx, signature.Tag)
	if err != nil {
		return err
	}
	for _, other := range existing {
		signature.Manifest = withLayersOf(signature.Manifest, other.Manifest)
	}
	return putTagged(ctx, r, signature)
}

func withLayersOf(manifest, other *cache.Image) *cache.Image {
	joined := *manifest
	joined.Layers = slices.Clone(manifest.Layers)
	for _, layer := range other.Layers {
		same := func(own cache.Blob) bool { return reflect.DeepEqual(own.Descriptor, layer.Descriptor) }
		if !slices.ContainsFunc(joined.Layers, same) {
			joined.Layers = append(joined.Layers, layer)
		}
	}
	if len(joined.Layers) == len(manifest.Layers) {
		return manifest
	}
	return joined.Sealed()
}
