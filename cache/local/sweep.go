package local

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
)

// Check reads every blob of a tagged image, and compares it with its digest.
func (s *Store) Check(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	image, err := s.open(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, blob := range image.Blobs() {
		if err := s.check(ctx, blob.Descriptor); err != nil {
			return nil, err
		}
	}
	return image, nil
}

func (s *Store) check(ctx context.Context, descriptor v1.Descriptor) error {
	file, err := os.Open(s.path(descriptor.Digest))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(io.Discard, cache.Verified(file, descriptor)); err != nil {
		return err
	}
	return ctx.Err()
}

// writeLimit is longer than a living writer leaves its temporary file untouched.
const writeLimit = 10 * time.Minute

// Orphans returns the sizes of the files that no tag needs, by path.
func (s *Store) Orphans(ctx context.Context, now time.Time) map[string]int64 {
	tags, err := s.readTags()
	if err != nil {
		return nil
	}
	return s.orphans(ctx, tags, now)
}

func (s *Store) orphans(ctx context.Context, tags []v1.Descriptor, now time.Time) map[string]int64 {
	needed := map[string]bool{}
	for _, tag := range tags {
		s.mark(ctx, tag, needed)
	}
	orphans := map[string]int64{}
	dir := filepath.Join(s.dir, "blobs", "sha256")
	files, _ := os.ReadDir(dir) // No folder, no orphans.
	for _, file := range files {
		info, err := file.Info()
		if err != nil || needed[file.Name()] {
			continue
		}
		if !strings.HasPrefix(file.Name(), safefile.TempPrefix) || now.Sub(info.ModTime()) > writeLimit {
			orphans[filepath.Join(dir, file.Name())] = info.Size()
		}
	}
	return orphans
}

func (s *Store) mark(ctx context.Context, manifest v1.Descriptor, needed map[string]bool) {
	needed[manifest.Digest.Hex] = true
	raw, _ := s.blob(manifest).Bytes(ctx) // A manifest that cannot be read needs nothing.
	doc, _ := cache.ParseDocument(raw)
	for _, child := range doc.Manifests {
		s.mark(ctx, child, needed)
	}
	for _, blob := range doc.References() {
		needed[blob.Digest.Hex] = true
	}
}

// Sweep deletes the orphans.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) { return tags, s.removeOrphans(ctx, tags, now) })
}

func (s *Store) removeOrphans(ctx context.Context, tags []v1.Descriptor, now time.Time) error {
	for path := range s.orphans(ctx, tags, now) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
