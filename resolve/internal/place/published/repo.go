// Package published owns what belongs to an image in a registry: its tags, its history and its attachments. It is the
// only code that writes a tag or a side object, or deletes one, leases aside. It knows nothing of how an image is made
// or packed.
package published

import (
	"context"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Repo is one repository of a registry. It is safe for concurrent use.
type Repo struct {
	Client *registry.Client
	Name   string // HOST/PATH
	// Trees, if not nil, tells the tags of the tree-hash step from other hashes.
	Trees target.Trees
	Log   *ui.Log
}

// Other returns another repository, through the same client.
func (r Repo) Other(name string) Repo {
	r.Name = name
	return r
}

func (r Repo) ref(tag string) cache.Ref { return cache.Ref{Repo: r.Name, Tag: tag} }

func (r Repo) at(digest v1.Hash) cache.Ref { return r.ref(digest.String()) }

// Top reads the manifest or index under a tag or a digest, and nothing that it refers to. The result has its bytes and
// annotations, which is enough to tag it.
func (r Repo) Top(ctx context.Context, tag string) (*cache.Image, error) {
	raw, err := r.Client.Manifest(ctx, r.ref(tag))
	if err != nil {
		return nil, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	return &cache.Image{Raw: raw, MediaType: doc.MediaType, Annotations: doc.Annotations}, nil
}

// Meta reads the record of the image under a tag or a digest.
func (r Repo) Meta(ctx context.Context, tag string) (cache.Meta, error) {
	top, err := r.Top(ctx, tag)
	if err != nil {
		return cache.Meta{}, err
	}
	return top.Meta(), nil
}

// Current returns the whole image under a tag, or else as much as Top can read of it, or nil if there is none.
func (r Repo) Current(ctx context.Context, tag string) (*cache.Image, error) {
	image, err := r.Client.Get(ctx, r.ref(tag))
	if errors.Is(err, registry.ErrIncomplete) {
		image, err = r.Top(ctx, tag)
	}
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	}
	return image, err
}

// head returns the zero hash for a tag that does not exist.
func (r Repo) head(ctx context.Context, tag string) (v1.Hash, error) {
	digest, err := r.Client.Head(ctx, r.ref(tag))
	if errors.Is(err, cache.ErrNotFound) {
		return v1.Hash{}, nil
	}
	return digest, err
}

// put stores a manifest under a tag or its digest, after all that it refers to.
func (r Repo) put(ctx context.Context, tag string, manifest *cache.Image) error {
	if err := r.Client.Put(ctx, r.Name, manifest); err != nil {
		return err
	}
	return r.Client.Tag(ctx, r.ref(tag), manifest)
}

// rewrite puts a side object in the place of another, which may be the zero hash.
func (r Repo) rewrite(ctx context.Context, tag string, old v1.Hash, manifest *cache.Image) error {
	if err := r.put(ctx, tag, manifest); err != nil {
		return err
	}
	if old != (v1.Hash{}) && old != manifest.Digest() {
		_ = r.Delete(ctx, old) // Who may push often may not delete, and it is a few bytes.
	}
	return nil
}
