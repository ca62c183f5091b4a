package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/scratch"
)

// A tag is an entry of the layout's index.json: a manifest's descriptor, with its reference as an annotation.

// hasRef returns a function that reports whether a tag is ref.
func hasRef(ref cache.Ref) func(tag v1.Descriptor) bool {
	return func(tag v1.Descriptor) bool {
		return tag.Annotations[cache.LayoutRefName] == ref.String()
	}
}

// readTags reads index.json. A damaged one is set aside with a warning, and has no tags.
func (s *Store) readTags() ([]v1.Descriptor, error) {
	path := filepath.Join(s.dir, cache.LayoutIndex)
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the local store's list of images: %w", err)
	}

	doc, err := cache.ParseDocument(raw)
	if err != nil {
		s.log.Warnf("the local store's list of images is damaged: set aside as %s.damaged", path)
		_ = os.Rename(path, path+".damaged") // If this fails, the next use warns again.

		return nil, nil //nolint:nilerr // Damage to the cache must not fail a command.
	}
	return doc.Manifests, nil
}

// editTags replaces the tags with what edit makes of them, while it holds the store's lock.
func (s *Store) editTags(ctx context.Context, edit func([]v1.Descriptor) ([]v1.Descriptor, error)) error {
	unlock, err := scratch.Lock(ctx, filepath.Join(s.dir, "lock"), func() {})
	if err != nil {
		return err
	}
	defer unlock()

	tags, err := s.readTags()
	if err != nil {
		return err
	}
	tags, err = edit(tags)
	if err != nil {
		return err
	}
	return s.writeTags(tags)
}

func (s *Store) writeTags(tags []v1.Descriptor) error {
	if tags == nil {
		tags = []v1.Descriptor{} // An index must have the field, even if it is empty.
	}
	raw, err := json.Marshal(cache.Document{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: tags})
	if err != nil {
		return err
	}
	marker := filepath.Join(s.dir, cache.LayoutMarker)
	if err := safefile.WriteUnsynced(marker, []byte(cache.LayoutVersion)); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(s.dir, cache.LayoutIndex), raw)
}
