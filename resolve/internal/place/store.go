package place

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Store is the local store. It finds a target's own reference with no index.
type Store struct{ Machine Machine }

// Stat implements flow.Lookup.
func (s Store) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	image, err := s.Machine.Layout.Get(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	if image.Meta().Key != t.Key {
		return flow.Found{}, cache.ErrNotFound
	}
	if entry, ok := s.Machine.entry(index.Store, t); ok {
		s.Machine.Index.Touch(entry, time.Now())
	}
	return flow.Found{Ref: t.Ref, Digest: image.Digest().String()}, t.CheckArgs(image.Meta())
}

// Get implements flow.Source.
func (s Store) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	var refs []cache.Ref
	for _, entry := range s.Machine.entries(index.Store, t) {
		refs = append(refs, cache.ParseRef(entry.Ref))
	}
	if !slices.Contains(refs, t.Ref) {
		refs = append(refs, t.Ref)
	}
	return target.First(refs, func(ref cache.Ref) (artifact.Artifact, error) {
		image, err := s.checked(ctx, ref)
		if err != nil {
			return nil, err
		}
		if image.Meta().Key != t.Key {
			return nil, cache.ErrNotFound
		}
		return artifact.Read(image), nil
	})
}

// checked reads every blob of an image, and sets aside one that is damaged.
func (s Store) checked(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	image, err := s.Machine.Layout.Check(ctx, ref)
	if !local.IsDamage(err) || ctx.Err() != nil {
		return image, err
	}
	s.Machine.Log.Warnf("the local store's %s is damaged, and is set aside: %v", ref, err)
	if err := s.Machine.Layout.Untag(ctx, ref); err != nil && !errors.Is(err, cache.ErrNotFound) {
		return nil, err
	}
	return nil, cache.ErrNotFound
}

// Put implements flow.Place.
func (s Store) Put(ctx context.Context, t target.Target, a artifact.Artifact, _ flow.Mode) (flow.Found, error) {
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	image, err := artifact.Recorded(ctx, a)
	if err != nil {
		return flow.Found{}, err
	}
	if err := s.Machine.Layout.Put(ctx, t.Ref.Repo, image); err != nil {
		return flow.Found{}, err
	}
	if err := s.Machine.Layout.Tag(ctx, t.Ref, image); err != nil {
		return flow.Found{}, err
	}
	digest := image.Digest().String()
	s.Machine.Index.Record(index.Entry{
		Place:  index.Store,
		Ref:    t.Ref.String(),
		Digest: digest,
		Used:   time.Now(),
		Meta:   a.Meta(),
		Owner:  s.Machine.Owner(ctx),
	})
	return flow.Found{Ref: t.Ref, Digest: digest, New: true}, nil
}
