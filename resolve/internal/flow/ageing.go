package flow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Ageing finds the images that are too old.
type Ageing struct {
	Lookups []Place
	Oldest  time.Time
	// Restored returns when a rollback put an image back, from which it ages anew.
	Restored func(context.Context, artifact.Artifact) (time.Time, error)
}

// standing is what a target's reference names now. It is empty for a miss.
type standing struct {
	digest string
	meta   cache.Meta
	old    bool
}

// Outdate is Force for the asked targets that are too old, or that a refresh which did not finish has left on a replaced
// parent. It goes by digest, so that whoever comes second finds the work done.
func (a Ageing) Outdate(ctx context.Context, asked, others []target.Target) ([]target.Target, map[cache.Ref]string, error) {
	ordered := target.WithAncestors(slices.Concat(asked, others))
	now, err := a.lookUp(ctx, ordered)
	all, outdated, inScope := slices.Clone(asked), map[cache.Ref]string{}, map[cache.Ref]bool{}
	for _, t := range asked {
		inScope[t.Ref] = true
	}
	for _, t := range ordered {
		isAsked, image := inScope[t.Ref], now[t.Ref]
		due := isAsked && image.old
		for _, parent := range t.Parents {
			inScope[t.Ref] = inScope[t.Ref] || inScope[parent.Ref]
			due = due || outdated[parent.Ref] != "" || now[parent.Ref].digest != "" && OnReplaced(image.meta, now[parent.Ref].meta)
		}
		if due && inScope[t.Ref] && image.digest != "" {
			if outdated[t.Ref] = image.digest; !isAsked {
				all = append(all, t)
			}
		}
	}
	return all, outdated, err
}

func (a Ageing) lookUp(ctx context.Context, targets []target.Target) (map[cache.Ref]standing, error) {
	var mu sync.Mutex
	now := map[cache.Ref]standing{}
	lookUps, ctx := errgroup.WithContext(ctx)
	lookUps.SetLimit(lookUpsAtOnce)
	for _, t := range targets {
		lookUps.Go(func() error {
			image, err := a.standingOf(ctx, t)
			mu.Lock()
			defer mu.Unlock()
			if now[t.Ref] = image; errors.Is(err, cache.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return now, lookUps.Wait()
}

func (a Ageing) standingOf(ctx context.Context, t target.Target) (standing, error) {
	found, place, err := Stat(ctx, a.Lookups, t)
	if err != nil {
		return standing{}, err
	}
	image, err := place.Get(ctx, t)
	if err != nil {
		return standing{}, err
	}
	defer image.Close()
	s := standing{found.Digest, image.Meta(), image.Meta().BuildTime().Before(a.Oldest)}
	if s.old {
		restored, err := a.Restored(ctx, image)
		s.old = restored.Before(a.Oldest)
		return s, err
	}
	return s, nil
}
