package local

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
)

// abandonedAfter is longer than a running writer leaves its temporary file untouched.
const abandonedAfter = 10 * time.Minute

// Orphans returns the sizes, by path, of the files that no tag needs.
func (s *Store) Orphans(ctx context.Context, now time.Time) map[string]int64 {
	tags, err := s.readTags()
	if err != nil {
		return nil
	}
	return s.findOrphans(ctx, tags, now)
}

// Sweep deletes the files that no tag needs.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	return s.editTags(ctx, func(tags []v1.Descriptor) ([]v1.Descriptor, error) {
		if err := s.removeOrphans(ctx, tags, now); err != nil {
			return nil, err
		}
		return tags, nil
	})
}

func (s *Store) removeOrphans(ctx context.Context, tags []v1.Descriptor, now time.Time) error {
	for path := range s.findOrphans(ctx, tags, now) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) findOrphans(ctx context.Context, tags []v1.Descriptor, now time.Time) map[string]int64 {
	needed := map[string]bool{}
	for _, tag := range tags {
		s.markNeeded(ctx, tag, needed)
	}

	dir := filepath.Join(s.dir, "blobs", "sha256")
	files, _ := os.ReadDir(dir) // A new store does not have the folder yet.
	orphans := map[string]int64{}
	for _, file := range files {
		if needed[file.Name()] {
			continue
		}
		info, err := file.Info()
		if err != nil {
			continue
		}
		isTemporary := strings.HasPrefix(file.Name(), safefile.TempPrefix)
		if isTemporary && now.Sub(info.ModTime()) <= abandonedAfter {
			continue
		}
		orphans[filepath.Join(dir, file.Name())] = info.Size()
	}
	return orphans
}

// markNeeded adds to needed the file names of a manifest and of all that it refers to.
// A manifest that cannot be read refers to nothing.
func (s *Store) markNeeded(ctx context.Context, manifest v1.Descriptor, needed map[string]bool) {
	needed[manifest.Digest.Hex] = true
	raw, err := s.blob(manifest).Bytes(ctx)
	if err != nil {
		return
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return
	}
	for _, child := range doc.Manifests {
		s.markNeeded(ctx, child, needed)
	}
	for _, blob := range doc.References() {
		needed[blob.Digest.Hex] = true
	}
}
