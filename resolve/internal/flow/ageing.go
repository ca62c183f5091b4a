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
	Lookups []Lookup
	Oldest  time.Time
	// Restored returns when a rollback put back the image under a reference, from which it ages anew.
	Restored func(context.Context, cache.Ref) (time.Time, error)
}

// current is what a target's reference names now.
type current struct {
	digest  string
	lineage artifact.Lineage
	old     bool
}

// Outdate is Force for the asked targets that are too old, or that an unfinished refresh has left on a replaced parent.
// It goes by digest, so that whoever comes second finds the work done.
func (a Ageing) Outdate(ctx context.Context, asked, others []target.Target) ([]target.Target, Outdated, error) {
	graph := target.Graph(slices.Concat(asked, others))
	images, err := a.lookUp(ctx, graph)
	if err != nil {
		return nil, nil, err
	}

	isAsked := map[cache.Ref]bool{}
	for _, t := range asked {
		isAsked[t.Ref] = true
		for _, part := range t.Parts() {
			isAsked[part.Ref] = true
		}
	}
	inScope := map[cache.Ref]bool{} // asked for, or built on what is
	outdated := Outdated{}
	for _, t := range graph {
		inScope[t.Ref] = isAsked[t.Ref] || slices.ContainsFunc(t.Parents, func(parent target.Target) bool {
			return inScope[parent.Ref]
		})
		image, exists := images[t.Ref]
		if !exists || !inScope[t.Ref] {
			continue
		}
		needsOutdated := slices.ContainsFunc(t.Needs(), func(need target.Target) bool { return outdated[need.Ref] != "" })
		onReplaced := slices.ContainsFunc(t.Parents, func(parent target.Target) bool {
			now, exists := images[parent.Ref]
			return exists && image.lineage.OnOtherBuild(now.lineage)
		})
		if isAsked[t.Ref] && image.old || needsOutdated || onReplaced {
			outdated[t.Ref] = image.digest
			for _, part := range t.Parts() {
				if _, exists := images[part.Ref]; !exists {
					outdated[part.Ref] = Any
				}
			}
		}
	}

	all := slices.Clone(asked)
	for _, t := range target.WithAncestors(slices.Concat(asked, others)) {
		if outdated[t.Ref] != "" && !isAsked[t.Ref] {
			all = append(all, t)
		}
	}
	return all, outdated, nil
}

// lookUp returns the images that exist.
func (a Ageing) lookUp(ctx context.Context, targets []target.Target) (map[cache.Ref]current, error) {
	var mu sync.Mutex
	images := map[cache.Ref]current{}
	lookUps, ctx := errgroup.WithContext(ctx)
	lookUps.SetLimit(lookUpsAtOnce)
	for _, t := range targets {
		lookUps.Go(func() error {
			image, err := a.currentOf(ctx, t)
			if errors.Is(err, cache.ErrNotFound) {
				return nil
			}
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			images[t.Ref] = image
			return nil
		})
	}
	err := lookUps.Wait()
	return images, err
}

func (a Ageing) currentOf(ctx context.Context, t target.Target) (current, error) {
	found, lookup, err := Stat(ctx, a.Lookups, t)
	if err != nil {
		return current{}, err
	}
	image, err := lookup.Get(ctx, t)
	if err != nil {
		return current{}, err
	}
	defer image.Close()

	now := current{digest: found.Digest, lineage: artifact.LineageOf(image)}
	if !image.Meta().StepsTime().Before(a.Oldest) {
		return now, nil
	}
	var restored time.Time
	if address, inRegistry := artifact.Address(image); inRegistry {
		restored, err = a.Restored(ctx, address.With(t.WholeRef().Tag))
		if err != nil {
			return current{}, err
		}
	}
	now.old = restored.Before(a.Oldest)
	return now, nil
}
