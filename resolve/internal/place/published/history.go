package published

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
)

// annotationHistory holds a History as JSON. It is a stored format: see docs/how-it-works/formats.md.
const annotationHistory = "imgkey.note"

// History is what is learnt of a manifest or an index after its publish. It is kept in notes beside the image, whose
// own annotations cannot change without changing its digest.
//
// Only the holder of the key's gate writes the main note. A hit writes side notes, so that neither loses what the
// other wrote.
type History struct {
	Of      v1.Hash  `json:"of"`
	Aliases []string `json:"aliases,omitempty"` // regular expressions for the tags that imgkey gave it later

	Replaces   string    `json:"replaces,omitempty"`  // the digest whose tag it took in a refresh
	ReplacedAt time.Time `json:"replacedAt,omitzero"` // when it lost its own
	Restored   time.Time `json:"restored,omitzero"`   // when a rollback gave that back
	// Undone is the refresh that this rollback undid, in a note of its own.
	Undone *time.Time `json:"undone,omitempty"`
}

func parseHistory(annotations map[string]string) (History, bool) {
	var history History
	err := json.Unmarshal([]byte(annotations[annotationHistory]), &history)
	return history, err == nil && history.Of.Hex != ""
}

func (h History) manifest() *cache.Image {
	text, _ := json.Marshal(h) // It holds only strings and times.
	return cache.SideObject(map[string]string{annotationHistory: string(text)})
}

func mainNote(image v1.Hash) string { return cache.Tag{Kind: cache.NoteTag, ID: image.Hex}.String() }

// notePrefix starts the tag of each note on an image. It leaves room for a side note's topic.
func notePrefix(image v1.Hash) string {
	return cache.Tag{Kind: cache.NoteTag, ID: image.Hex[:32]}.String()
}

func sideNote(image v1.Hash, topic string) string {
	return notePrefix(image) + hashing.Key(hashing.Text(topic)).Hex()[:8]
}

// History reads an image's main note. It is empty if there is none.
func (r Repo) History(ctx context.Context, image v1.Hash) (History, error) {
	history, _, err := r.readNote(ctx, mainNote(image))
	return history, err
}

// readNote also returns the note's digest, which is the zero hash if there is none.
func (r Repo) readNote(ctx context.Context, tag string) (History, v1.Hash, error) {
	note, err := r.Top(ctx, tag)
	if errors.Is(err, cache.ErrNotFound) {
		return History{}, v1.Hash{}, nil
	}
	if err != nil {
		return History{}, v1.Hash{}, err
	}
	history, _ := parseHistory(note.Annotations)
	return history, note.Digest(), nil
}

func (r Repo) editNote(ctx context.Context, tag string, image v1.Hash, change func(*History)) error {
	history, old, err := r.readNote(ctx, tag)
	if err != nil {
		return err
	}
	change(&history)
	history.Of = image
	return r.rewrite(ctx, tag, old, history.manifest())
}

// laterAliases returns the aliases in all notes on an image. tags are those of the repository.
func (r Repo) laterAliases(ctx context.Context, image v1.Hash, tags []string) ([]string, error) {
	var aliases []string
	for _, tag := range tags {
		if !strings.HasPrefix(tag, notePrefix(image)) {
			continue
		}
		history, _, err := r.readNote(ctx, tag)
		if err != nil {
			return nil, err
		}
		aliases = append(aliases, history.Aliases...)
	}
	return aliases, nil
}

// The topics of side notes.
const (
	aliasesTopic = "aliases"
	repackTopic  = "repack refused"
)

// noteAliases records that imgkey gave an image these tags on a hit. Where the note for them cannot be rewritten, or
// another hit has just overwritten it, they get a note of their own.
func (r Repo) noteAliases(ctx context.Context, image v1.Hash, tags []string) error {
	patterns := ExactPatterns(tags)
	add := func(history *History) { history.Aliases = union(history.Aliases, patterns) }

	shared := sideNote(image, aliasesTopic)
	err := r.editNote(ctx, shared, image, add)
	if err == nil {
		var kept History
		kept, _, err = r.readNote(ctx, shared)
		if len(union(kept.Aliases, patterns)) == len(kept.Aliases) {
			return err
		}
	}
	if err != nil && (registry.IsDenied(err) || !registry.IsRefused(err)) {
		return err
	}
	return r.editNote(ctx, sideNote(image, strings.Join(tags, " ")), image, add)
}

// RefusedRepack reports whether the registry has refused to give an image's tag to another form of it.
func (r Repo) RefusedRepack(ctx context.Context, image v1.Hash) (bool, error) {
	note, err := r.head(ctx, sideNote(image, repackTopic))
	return note != v1.Hash{}, err
}

func (r Repo) noteRefusedRepack(ctx context.Context, image v1.Hash) error {
	return r.put(ctx, sideNote(image, repackTopic), History{Of: image}.manifest())
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
