package publish

import (
	"context"
	"maps"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// withAnnotations gives an image with no record the annotations of the config. One that is copied keeps its own.
func withAnnotations(image *cache.Image, annotations map[string]string) *cache.Image {
	if len(annotations) == 0 || image.Meta().Key != "" {
		return image
	}
	with := *image
	with.Annotations = maps.Clone(annotations)
	maps.Copy(with.Annotations, image.Annotations)
	with.Children = nil
	for _, child := range image.Children {
		with.Children = append(with.Children, withAnnotations(child, annotations))
	}
	return with.Sealed()
}

func hasDockerTypes(image *cache.Image) bool {
	return image.Manifests()[0].MediaType == types.DockerManifestSchema2
}

// withOCITypes returns the same gzip layers under OCI's media types.
func withOCITypes(image *cache.Image) *cache.Image {
	oci := *image
	if image.Children != nil {
		oci.MediaType = types.OCIImageIndex
		oci.Children = nil
		for _, child := range image.Children {
			oci.Children = append(oci.Children, withOCITypes(child))
		}
		return oci.Sealed()
	}
	oci.MediaType = types.OCIManifestSchema1
	oci.Config.MediaType = types.OCIConfigJSON
	oci.Layers = slices.Clone(image.Layers)
	for i := range oci.Layers {
		oci.Layers[i].MediaType = types.OCILayer
	}
	return oci.Sealed()
}

// newAttachments returns the file lists and attestations that the build and the packing have made.
func (p Publisher) newAttachments(
	ctx context.Context, t target.Target, image *cache.Image, packed packed,
) ([]published.Attachment, error) {
	var all []published.Attachment
	for i, list := range packed.lists {
		if list == nil {
			continue
		}
		blob, err := list.Blob()
		if err != nil {
			return nil, err
		}
		all = append(all, published.NewFileList(image.Manifests()[i], blob))
	}
	if left := packed.cache; left != nil {
		entries, err := reuse.WithAllSteps(ctx, left.Manifests, image)
		if err != nil {
			p.Log.Warnf("%s: its earlier stages are not kept for later builds: %v", t, err)
			entries = reuse.WithoutSteps(left.Manifests)
		}
		if entries != nil {
			all = append(all, published.BuildCache{Meta: left.Meta, Manifests: entries}.AttachedTo(image))
		}
	}
	for _, statement := range packed.statements {
		attestation, err := p.repo(t.Ref.Repo).NewAttestation(image, statement)
		if err != nil {
			return nil, err
		}
		all = append(all, attestation)
	}
	return all, nil
}

// TakesCopy implements flow.Guarded. Attestations stay with an image only in a registry.
func (p Publisher) TakesCopy(ctx context.Context, t target.Target, a artifact.Artifact) bool {
	if meta := a.Meta(); !meta.Refreshed.IsZero() {
		meta.Variant = t.Variant
		if undone, err := p.repo(t.Ref.Repo).IsUndone(ctx, meta); undone || err != nil {
			return false
		}
	}
	if t.Recipe.Attest == nil {
		return true
	}
	if _, inRegistry := artifact.Address(a); !inRegistry {
		return false
	}
	image, err := a.Open(ctx)
	if err != nil {
		return false
	}
	for _, manifest := range image.Manifests() {
		if has, _ := p.repo(manifest.Config.Repo).HasAttestations(ctx, manifest.Digest()); !has {
			return false
		}
	}
	return true
}
