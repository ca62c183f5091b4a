package published

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
)

// undoneNote is the tag of the note which says that a rollback has undone a refresh.
func undoneNote(variant string, refreshed time.Time) string {
	topic := fmt.Sprint("undone ", variant, " ", refreshed.UnixMicro())
	return cache.Tag{Kind: cache.NoteTag, ID: hashing.Key(hashing.Text(topic)).Hex()}.String()
}

// IsUndone reports whether a rollback has undone the refresh that an image's steps belong to.
func (r Repo) IsUndone(ctx context.Context, steps cache.Meta) (bool, error) {
	note, err := r.head(ctx, undoneNote(steps.Variant, steps.Refreshed))
	return note != v1.Hash{}, err
}

// UndoneBetween returns the records of the builds that one image has and an earlier one of its key lacks.
func UndoneBetween(undone, restored *cache.Image) []cache.Meta {
	var metas []cache.Meta
	for _, manifest := range undone.Manifests() {
		meta := manifest.Meta()
		stays := slices.ContainsFunc(restored.Manifests(), func(kept *cache.Image) bool {
			return kept.Meta().BuildTime().Equal(meta.BuildTime())
		})
		if !stays {
			metas = append(metas, meta)
		}
	}
	return metas
}

// noteUndone keeps later builds from the steps of the refresh that a rollback undoes, in whatever cache they are.
func (m *mover) noteUndone(ctx context.Context) error {
	for _, meta := range UndoneBetween(m.From, m.To) {
		note := History{Of: m.To.Digest(), Undone: &meta.Refreshed}
		tag := undoneNote(meta.Variant, meta.Refreshed)
		if err := m.put(ctx, tag, note.manifest()); err != nil {
			return err
		}
	}
	return nil
}
