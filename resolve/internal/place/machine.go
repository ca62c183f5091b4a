package place

import (
	"context"
	"errors"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Machine is the place of an image that is not published: the engine if there is one, and else the local store.
type Machine struct {
	Dir       cachedir.Dir
	Index     *index.Index
	Layout    *local.Store
	Connect   func(context.Context) (*engine.Engine, error)
	Downloads Downloads
	Begun     Completer
	Platform  string                       // to take from an index; by default this machine's
	Owner     func(context.Context) string // tells this project from the others on the machine
	Log       *ui.Log
}

func (m Machine) home(ctx context.Context, t target.Target) (flow.Place, error) {
	if t.HasParts() {
		return Store{m}, nil // The engine cannot hold an index.
	}
	_, err := m.Connect(ctx)
	if errors.Is(err, engine.ErrAbsent) {
		return Store{m}, context.Cause(ctx)
	}
	return Engine{m}, err
}

// Stat implements flow.Lookup.
func (m Machine) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	home, err := m.home(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	return home.Stat(ctx, t)
}

// Get implements flow.Source. Of a copy in the engine and one in the store, it returns the one that was built last.
func (m Machine) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	inEngine, err := Engine{m}.Get(ctx, t)
	if errors.Is(err, cache.ErrNotFound) {
		return Store{m}.Get(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	stored, err := Store{m}.Get(ctx, t)
	if errors.Is(err, cache.ErrNotFound) {
		return inEngine, nil
	}
	if err != nil {
		return nil, err
	}
	if t.HasParts() || stored.Meta().BuildTime().After(inEngine.Meta().BuildTime()) {
		return stored, nil
	}
	return inEngine, nil
}

// Put implements flow.Place.
func (m Machine) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	home, err := m.home(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	return home.Put(ctx, t, a, mode)
}

// entries returns what the index has in one place that may stand for the target, the latest build first.
func (m Machine) entries(place index.Place, t target.Target) []index.Entry {
	var entries []index.Entry
	for _, entry := range m.Index.Find(t.Key) {
		ref := cache.ParseRef(entry.Ref)
		fits := ref == t.Ref || t.MayCopy(entry.Meta) && isSameWork(ref, t)
		if entry.Place == place && fits && !misfiled(entry, t) {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b index.Entry) int { return b.Meta.BuildTime().Compare(a.Meta.BuildTime()) })
	return entries
}

// misfiled spots an entry in which the first release recorded a pulled image under the key of the checkout that asked.
func misfiled(entry index.Entry, t target.Target) bool {
	if entry.Meta.Project != "" || t.Inputs == nil || entry.Meta.Key == "" {
		return false
	}
	if ref := cache.ParseRef(entry.Ref); cache.ParseTag(ref.Tag).Kind == cache.KeyTag {
		return cache.CheckKey(ref, t.Key) != nil
	}
	return len(t.Inputs.Diff(entry.Meta.Inputs)) > 0
}

// entry returns the index's entry for a target's own reference.
func (m Machine) entry(place index.Place, t target.Target) (index.Entry, bool) {
	for _, entry := range m.entries(place, t) {
		if entry.Ref == t.Ref.String() {
			return entry, true
		}
	}
	return index.Entry{}, false
}

// LatestLike returns the record of this project's latest image with the name and the variant of a target.
func (m Machine) LatestLike(ctx context.Context, t target.Target) cache.Meta {
	return m.Latest(func(entry index.Entry) bool {
		sameName := cache.ParseRef(entry.Ref).Repo == t.Ref.Repo && entry.Meta.Variant == t.Variant
		return sameName && entry.Owner == m.Owner(ctx)
	})
}

// Latest returns the newest record, with its inputs, of the entries that match.
func (m Machine) Latest(match func(index.Entry) bool) cache.Meta {
	var latest cache.Meta
	for _, entry := range m.Index.All() {
		if entry.Meta.Inputs != nil && entry.Meta.Published.After(latest.Published) && match(entry) {
			latest = entry.Meta
		}
	}
	return latest
}
