package resolve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// lookUp reports whether the image is where its reference says, and on a hit brings its other tags up to date.
func (x *run) lookUp(ctx context.Context, image *project.Image) (Result, bool, error) {
	if x.forced[image] {
		return Result{}, false, nil
	}
	x.lookUps <- struct{}{}
	result, err := x.status(ctx, image)
	<-x.lookUps
	if err != nil || result.Status == Miss {
		return Result{}, false, err
	}
	if x.mayPush() {
		err = x.tagHit(ctx, image, result.Digest)
	}
	return result, true, err
}

// status asks the registry if there is one, since that is then the authority. Otherwise it asks the engine
// if there is one, and else the local store.
func (r *Resolver) status(ctx context.Context, image *project.Image) (Result, error) {
	if r.online() {
		digest, err := r.site.Registry.Head(ctx, image.Ref)
		if errors.Is(err, cache.ErrNotFound) {
			return resultOf(image, Miss, ""), nil
		}
		return resultOf(image, Hit, digest.String()), err
	}
	for _, entry := range r.entries(image) {
		if entry.Ref == image.Ref.String() && entry.Place == r.home(ctx, image) {
			if digest, there := r.confirm(ctx, entry); there {
				r.site.Index.Touch(entry, time.Now())
				return resultOf(image, Hit, digest), nil
			}
		}
	}
	return resultOf(image, Miss, ""), context.Cause(ctx)
}

// home is where an image ends when it is not published. The engine cannot hold an index.
func (r *Resolver) home(ctx context.Context, image *project.Image) index.Place {
	if _, err := r.site.Engine(ctx); err != nil || len(image.Builds) > 1 {
		return index.Store
	}
	return index.Engine
}

// entries returns what the index has of a key, newest first, and a guess at the store, which needs no index.
func (r *Resolver) entries(image *project.Image) []index.Entry {
	entries := r.site.Index.Find(image.Key)
	slices.SortStableFunc(entries, func(a, b index.Entry) int { return b.Meta.Published.Compare(a.Meta.Published) })
	guess := index.Entry{Place: index.Store, Ref: image.Ref.String(), Meta: cache.Meta{Key: image.Key}}
	if !slices.ContainsFunc(entries, func(e index.Entry) bool { return e.Place == guess.Place && e.Ref == guess.Ref }) {
		entries = append(entries, guess)
	}
	return entries
}

// confirm checks a local entry where the image lives.
func (r *Resolver) confirm(ctx context.Context, entry index.Entry) (digest string, there bool) {
	if entry.Place == index.Store {
		stored, err := r.site.Store.Get(ctx, cache.ParseRef(entry.Ref))
		if err != nil || stored.Meta().Key != entry.Meta.Key {
			return "", false
		}
		return stored.Digest().String(), true
	}
	docker, err := r.site.Engine(ctx)
	return cmp.Or(entry.Digest, entry.ImageID), err == nil && docker.ID(ctx, entry.Ref) == entry.ImageID
}

// readStore is the local store's Get, or its Check, which also reads every blob.
type readStore func(context.Context, cache.Ref) (*cache.Image, error)

// findCopy looks for the key's image under any other name or in any other place, so that it need not be built.
// For a forced image only what this run has built will do.
func (x *run) findCopy(ctx context.Context, image *project.Image, read readStore) *made {
	entries := x.entries(image)
	for _, twin := range x.byKey[image.Key] {
		if twin != image {
			entries = append(entries, index.Entry{Place: index.Registry, Ref: twin.Ref.String()})
		}
	}
	if x.mayPush() { // What the registry has already is mounted, not packed again.
		slices.SortStableFunc(entries, func(a, b index.Entry) int { return rank(a) - rank(b) })
	}
	return x.firstCopy(ctx, image, read, slices.DeleteFunc(entries, func(entry index.Entry) bool {
		return x.forced[image] && entry.Meta.Published.Before(x.started)
	}))
}

func rank(entry index.Entry) int {
	if entry.Place == index.Registry {
		return 0
	}
	return 1
}

func (r *Resolver) firstCopy(ctx context.Context, image *project.Image, read readStore, entries []index.Entry) *made {
	for _, entry := range entries {
		ref, found := cache.ParseRef(entry.Ref), newMade(Hit, entry.Meta)
		var err error
		switch entry.Place {
		case index.Engine:
			if docker, err := r.site.Engine(ctx); err == nil && docker.ID(ctx, entry.ImageID) != "" {
				found.engineImage = entry.ImageID
				return found
			}
		case index.Store:
			if found.packed, err = read(ctx, ref); err != nil && ctx.Err() == nil && !errors.Is(err, cache.ErrNotFound) {
				r.log.Warnf("the local store's %s is damaged, and is set aside: %v", ref, errors.Join(err, r.site.Store.Untag(ctx, ref)))
			}
		case index.Registry:
			if r.online() && ref != image.Ref && strings.HasPrefix(entry.Ref, r.project.Registry+"/") {
				found.packed, _ = r.site.Registry.Get(ctx, ref) // A twin that cannot be read is no copy.
			}
		}
		if found.packed != nil && found.packed.Meta().Key == image.Key {
			found.meta = found.packed.Meta()
			return found
		}
	}
	return nil
}

// pin makes a result's reference name its digest, once the image has proved to be the key's.
func (x *run) pin(ctx context.Context, image *project.Image, result *Result) error {
	meta, err := x.published(ctx, image.Ref.With(result.Digest))
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Invalid("--pin needs a published image, and %s is only on this machine: leave out --no-push", image.Ref)
	} else if err != nil {
		return err
	}
	result.Ref += "@" + result.Digest
	return cache.CheckKey(image.Ref, meta.Key)
}
