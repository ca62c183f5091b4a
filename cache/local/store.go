// Package local keeps images in an OCI image layout on disk, for machines with no engine and no registry.
// Unlike a plain layout it may be shared by processes, and it trusts no file that it has not checked.
package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// Store implements cache.Store.
type Store struct {
	dir string
	log *ui.Log
}

// New returns the store in dir, which need not exist.
func New(dir string, log *ui.Log) *Store { return &Store{dir: dir, log: log} }

func (s *Store) path(digest v1.Hash) string { return filepath.Join(s.dir, cache.LayoutPath(digest)) }

// Head implements cache.Store.
func (s *Store) Head(ctx context.Context, ref cache.Ref) (v1.Hash, error) {
	image, err := s.Get(ctx, ref)
	if err != nil {
		return v1.Hash{}, err
	}
	return image.Digest(), nil
}

// Get implements cache.Store. An image that lacks a part is not found, with a warning.
func (s *Store) Get(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	image, err := s.open(ctx, ref)
	if IsDamage(err) {
		s.log.Warnf("the local store's %s is damaged, and is set aside: %v", ref, err)
		return nil, cmp.Or(s.Untag(ctx, ref), cache.ErrNotFound)
	}
	return image, err
}

// IsDamage reports whether an error of the store is about what it holds, and not about failing to read that.
func IsDamage(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	stopped := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	return err != nil && !errors.Is(err, cache.ErrNotFound) && !stopped && (!fromSystem || errno == syscall.ENOENT)
}

func (s *Store) open(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	tags, err := s.readTags()
	if i := slices.IndexFunc(tags, names(ref)); i >= 0 {
		return s.load(ctx, tags[i])
	}
	return nil, cmp.Or(err, cache.ErrNotFound)
}

func (s *Store) load(ctx context.Context, top v1.Descriptor) (*cache.Image, error) {
	source := cache.Loader{Blob: s.blob, ReadManifest: func(d v1.Descriptor) ([]byte, error) { return s.blob(d).Bytes(ctx) }}
	image, err := source.Load(top)
	if err != nil {
		return nil, err
	}
	for _, blob := range image.Blobs() {
		if info, err := os.Stat(s.path(blob.Digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if err != nil || info.Size() != blob.Size {
			return nil, fmt.Errorf("blob %s is missing or cut short", blob.Digest)
		}
	}
	return image, nil
}

// blob checks the bytes as they are read. A corrupt file is deleted, so that the image misses from then on.
func (s *Store) blob(descriptor v1.Descriptor) cache.Blob {
	return cache.Blob{Descriptor: descriptor, Open: func(context.Context) (io.ReadCloser, error) {
		file, err := os.Open(s.path(descriptor.Digest))
		if err != nil {
			return nil, err
		}
		return cache.ReadCloser(discarding{cache.Verified(file, descriptor), file.Name()}, file.Close), nil
	}}
}

type discarding struct {
	io.Reader
	path string
}

func (d discarding) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if errors.Is(err, cache.ErrCorrupt) {
		os.Remove(d.path)
	}
	return n, err
}

// Put implements cache.Store.
func (s *Store) Put(ctx context.Context, _ string, image *cache.Image) error {
	for _, blob := range image.Blobs() {
		if s.check(ctx, blob.Descriptor) == nil {
			continue
		}
		if err := s.write(ctx, blob); err != nil {
			return err
		}
	}
	for _, child := range image.Children {
		if err := safefile.Write(s.path(child.Digest()), child.Raw); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) write(ctx context.Context, blob cache.Blob) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	return safefile.Copy(s.path(blob.Digest), cache.Verified(content, blob.Descriptor))
}

// Tag implements cache.Store.
func (s *Store) Tag(ctx context.Context, ref cache.Ref, image *cache.Image) error {
	top := image.Descriptor()
	top.Annotations = map[string]string{cache.LayoutRefName: ref.String()}
	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		if err := safefile.Write(s.path(top.Digest), image.Raw); err != nil {
			return nil, err
		}
		// A sweep may have run since Put. None can run now.
		if _, err := s.load(ctx, top); err != nil {
			if err := s.Put(ctx, ref.Repo, image); err != nil {
				return nil, err
			}
		}
		return append(slices.DeleteFunc(tags, names(ref)), top), nil
	})
}

// Untag removes a reference. Sweep frees its blobs, unless the disk is so full that they must go first.
func (s *Store) Untag(ctx context.Context, ref cache.Ref) error {
	err := s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) { return slices.DeleteFunc(tags, names(ref)), nil })
	if !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		rest := slices.DeleteFunc(tags, names(ref))
		return rest, s.removeOrphans(ctx, rest, time.Now())
	})
}

// Refs returns every reference, or none if the list cannot be read.
//
// Deprecated: List tells the two apart.
func (s *Store) Refs() []cache.Ref {
	refs, _ := s.List()
	return refs
}

// List returns every reference.
func (s *Store) List() (refs []cache.Ref, err error) {
	tags, err := s.readTags()
	for _, tag := range tags {
		refs = append(refs, cache.ParseRef(tag.Annotations[cache.LayoutRefName]))
	}
	return refs, err
}

func names(ref cache.Ref) func(v1.Descriptor) bool {
	return func(d v1.Descriptor) bool { return d.Annotations[cache.LayoutRefName] == ref.String() }
}

func (s *Store) readTags() ([]v1.Descriptor, error) {
	path := filepath.Join(s.dir, cache.LayoutIndex)
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the local store's list of images: %w", err)
	}
	doc, damage := cache.ParseDocument(raw)
	if damage != nil {
		s.log.Warnf("the local store's list of images is damaged: set aside as %s.damaged", path)
		_ = os.Rename(path, path+".damaged") // If it stays, the next use says so again.
	}
	return doc.Manifests, nil
}

func (s *Store) editTags(ctx context.Context, edit func([]v1.Descriptor) ([]v1.Descriptor, error)) error {
	unlock, err := scratch.Lock(ctx, filepath.Join(s.dir, "lock"), func() {})
	if err != nil {
		return err
	}
	defer unlock()
	tags, err := s.readTags()
	if err == nil {
		tags, err = edit(tags)
	}
	if err != nil {
		return err
	}
	raw, err := json.Marshal(cache.Document{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: append([]v1.Descriptor{}, tags...)})
	if err != nil {
		return err
	}
	return errors.Join(
		safefile.WriteUnsynced(filepath.Join(s.dir, cache.LayoutMarker), []byte(cache.LayoutVersion)),
		safefile.Write(filepath.Join(s.dir, cache.LayoutIndex), raw),
	)
}
