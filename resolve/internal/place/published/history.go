// Package published has what belongs to an image in a registry.
package published

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

// annotation holds a note as JSON. It is a stored format: see docs/how-it-works/formats.md.
const annotation = "imgkey.note"

// Note is about one manifest or index.
type Note struct {
	Of      v1.Hash  `json:"of"`
	Aliases []string `json:"aliases,omitempty"` // regular expressions for the extra tags that hits gave it

	Replaces   string    `json:"replaces,omitempty"`  // the digest whose tag it took in a refresh
	ReplacedAt time.Time `json:"replacedAt,omitzero"` // when it lost its own
	Restored   time.Time `json:"restored,omitzero"`   // when a rollback gave that back
}

// Parse reads a manifest's annotations, and reports whether they are a note's.
func Parse(annotations map[string]string) (n Note, ok bool) {
	err := json.Unmarshal([]byte(annotations[annotation]), &n)
	return n, err == nil && n.Of.Hex != ""
}

// HistoryRef returns where the note on an image is. The image is given by its digest.
func HistoryRef(image cache.Ref) cache.Ref {
	digest, _ := v1.NewHash(image.Tag) // The caller has it from a manifest.
	return image.With(cache.Tag{Kind: cache.NoteTag, ID: digest.Hex}.String())
}

// Read returns the note on an image, which is given by its digest. It is empty if there is none.
func Read(ctx context.Context, client *registry.Client, image cache.Ref) (Note, error) {
	stored, err := client.Get(ctx, HistoryRef(image))
	if errors.Is(err, cache.ErrNotFound) {
		return Note{}, nil
	} else if err != nil {
		return Note{}, err
	}
	n, _ := Parse(stored.Annotations)
	return n, nil
}

// Edit changes the note on an image, which is given by its digest.
func Edit(ctx context.Context, client *registry.Client, image cache.Ref, change func(*Note)) error {
	var n Note
	old, err := client.Get(ctx, HistoryRef(image))
	if err == nil {
		n, _ = Parse(old.Annotations)
	} else if !errors.Is(err, cache.ErrNotFound) {
		return err
	}
	if n.Of, err = v1.NewHash(image.Tag); err != nil {
		return err
	}
	change(&n)
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	// Some registries refuse a manifest with no layer.
	manifest := cache.Image{
		MediaType: types.OCIManifestSchema1, Annotations: map[string]string{annotation: string(text)},
		Config: cache.BytesBlob(types.OCIConfigJSON, []byte("{}")),
		Layers: []cache.Blob{cache.BytesBlob(types.OCIUncompressedLayer, make([]byte, 1024))},
	}.Sealed()
	if err := client.Put(ctx, image.Repo, manifest); err != nil {
		return err
	}
	if err := client.Tag(ctx, HistoryRef(image), manifest); err != nil {
		return err
	}
	if old != nil && old.Digest() != manifest.Digest() {
		_ = client.Delete(ctx, image.Repo, old.Digest()) // Who may push often may not delete, and it is a few bytes.
	}
	return nil
}
