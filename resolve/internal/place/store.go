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

// Stat implements flow.Place.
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
	return flow.Found{Ref: t.Ref, Digest: image.Digest().String()}, nil
}

// Get implements flow.Source. It reads every blob, and sets aside an image that is damaged.
func (s Store) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	var refs []cache.Ref
	for _, entry := range s.Machine.entries(index.Store, t) {
		refs = append(refs, cache.ParseRef(entry.Ref))
	}
	if !slices.Contains(refs, t.Ref) {
		refs = append(refs, t.Ref)
	}
	for _, ref := range refs {
		image, err := s.Machine.Layout.Check(ctx, ref)
		if local.IsDamage(err) && ctx.Err() == nil {
			s.Machine.Log.Warnf("the local store's %s is damaged, and is set aside: %v", ref, err)
			err = s.Machine.Layout.Untag(ctx, ref)
		} else if err == nil && image.Meta().Key == t.Key {
			return artifact.Read(image), nil
		}
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
	}
	return nil, cache.ErrNotFound
}

// Put implements flow.Place.
func (s Store) Put(ctx context.Context, t target.Target, a artifact.Artifact, _ flow.Mode) (flow.Found, error) {
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	image, err := Recorded(ctx, a)
	if err != nil {
		return flow.Found{}, err
	}
	if err := s.Machine.Layout.Put(ctx, t.Ref.Repo, image); err != nil {
		return flow.Found{}, err
	}
	if err := s.Machine.Layout.Tag(ctx, t.Ref, image); err != nil {
		return flow.Found{}, err
	}
	found := flow.Found{Ref: t.Ref, Digest: image.Digest().String(), New: true}
	s.Machine.Index.Record(index.Entry{
		Place: index.Store, Ref: t.Ref.String(), Digest: found.Digest, Used: time.Now(), Meta: a.Meta(), Owner: s.Machine.Owner(ctx),
	})
	return found, nil
}

// Recorded opens an artifact with its record on its manifest, where a script that pushes for itself puts none.
func Recorded(ctx context.Context, a artifact.Artifact) (*cache.Image, error) {
	image, err := a.Open(ctx)
	if err == nil && image.Meta().Key != a.Meta().Key {
		image = image.Annotated(a.Meta())
	}
	return image, err
}
