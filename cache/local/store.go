// Package local keeps images in an OCI image layout on disk, for machines with no engine and no registry.
// Unlike a plain layout it may be shared by processes, and it trusts no file that it has not checked.
package local

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/ui"
)

// Store keeps images in an OCI image layout.
type Store struct {
	dir string
	log *ui.Log
}

// New returns the store in dir, which need not exist.
func New(dir string, log *ui.Log) *Store {
	return &Store{dir: dir, log: log}
}

// Head returns the digest that ref names, or cache.ErrNotFound.
func (s *Store) Head(ctx context.Context, ref cache.Ref) (v1.Hash, error) {
	image, err := s.Get(ctx, ref)
	if err != nil {
		return v1.Hash{}, err
	}
	return image.Digest(), nil
}

// Get returns the image that ref names, or cache.ErrNotFound. Its blobs are read on demand.
// A damaged image is untagged with a warning, and is not found.
func (s *Store) Get(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	image, err := s.find(ctx, ref)
	if !IsDamage(err) {
		return image, err
	}
	s.log.Warnf("the local store's %s is damaged, and is set aside: %v", ref, err)
	if err := s.Untag(ctx, ref); err != nil {
		return nil, err
	}
	return nil, cache.ErrNotFound
}

// Check is like Get, but reads every blob to compare it with its digest, and leaves a damaged image tagged.
func (s *Store) Check(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	image, err := s.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, blob := range image.Blobs() {
		if err := s.verifyBlob(ctx, blob.Descriptor); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// IsDamage reports whether an error of the store means that a file is missing or wrong.
// A miss, a cancellation and a failure to read, such as a lack of permission, are not damage.
func IsDamage(err error) bool {
	if err == nil || errors.Is(err, cache.ErrNotFound) {
		return false
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno == syscall.ENOENT
	}
	return true
}

// find loads the image that ref names, or returns cache.ErrNotFound.
func (s *Store) find(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	tags, err := s.readTags()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(tags, hasRef(ref))
	if i < 0 {
		return nil, cache.ErrNotFound
	}
	return s.load(ctx, tags[i])
}

// load reads an image's manifests, and checks that each of its blobs is there with the right size.
func (s *Store) load(ctx context.Context, descriptor v1.Descriptor) (*cache.Image, error) {
	image, err := newLoader(ctx, s.blob).Load(descriptor)
	if err != nil {
		return nil, err
	}
	for _, blob := range image.Blobs() {
		if err := s.statBlob(blob.Descriptor); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// newLoader returns the loader for an OCI image layout, in which a manifest is a blob like any other.
func newLoader(ctx context.Context, blob func(v1.Descriptor) cache.Blob) cache.Loader {
	return cache.Loader{
		Blob: blob,
		ReadManifest: func(descriptor v1.Descriptor) ([]byte, error) {
			return blob(descriptor).Bytes(ctx)
		},
	}
}

// Put stores all that an image's manifest refers to.
func (s *Store) Put(ctx context.Context, _ string, image *cache.Image) error {
	for _, blob := range image.Blobs() {
		if s.verifyBlob(ctx, blob.Descriptor) == nil {
			continue
		}
		if err := s.writeBlob(ctx, blob); err != nil {
			return err
		}
	}
	for _, child := range image.Children {
		if err := safefile.Write(s.blobPath(child.Digest()), child.Raw); err != nil {
			return err
		}
	}
	return nil
}

// Tag stores a manifest under a tag or its digest. Put comes first, so that no tag names something incomplete.
func (s *Store) Tag(ctx context.Context, ref cache.Ref, image *cache.Image) error {
	tag := image.Descriptor()
	tag.Annotations = map[string]string{cache.LayoutRefName: ref.String()}

	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		if err := safefile.Write(s.blobPath(tag.Digest), image.Raw); err != nil {
			return nil, err
		}
		// A sweep may have deleted blobs since Put. None can run now that we hold the lock.
		if _, err := s.load(ctx, tag); err != nil {
			if err := s.Put(ctx, ref.Repo, image); err != nil {
				return nil, err
			}
		}
		others := slices.DeleteFunc(tags, hasRef(ref))
		return append(others, tag), nil
	})
}

// Untag removes a reference, and leaves its blobs to Sweep.
func (s *Store) Untag(ctx context.Context, ref cache.Ref) error {
	err := s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		return slices.DeleteFunc(tags, hasRef(ref)), nil
	})
	if !errors.Is(err, syscall.ENOSPC) {
		return err
	}

	// The disk is too full for the new index.json, so the blobs must go first.
	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		others := slices.DeleteFunc(tags, hasRef(ref))
		if err := s.removeOrphans(ctx, others, time.Now()); err != nil {
			return nil, err
		}
		return others, nil
	})
}

// List returns every reference.
func (s *Store) List() ([]cache.Ref, error) {
	tags, err := s.readTags()
	if err != nil {
		return nil, err
	}
	var refs []cache.Ref
	for _, tag := range tags {
		refs = append(refs, cache.ParseRef(tag.Annotations[cache.LayoutRefName]))
	}
	return refs, nil
}
