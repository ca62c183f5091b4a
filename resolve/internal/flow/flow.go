package flow

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Flow is what a run is made of.
type Flow struct {
	Lookups []Lookup // where an image counts as a hit, in order
	Copies  []Source // where one may be taken from, in order, to spare a build
	Maker   Maker    // nil if nothing may be built
	Check   Checker  // nil if any image will do
	Home    Place    // where a new image goes
	Gate    Gate
	Refresh Refresh
	Jobs    int
	// Missed is told of each image that has to be built.
	Missed func(context.Context, target.Target)
	Log    *ui.Log
}

// Outcome is where a target's image is.
type Outcome struct {
	Found
	Built bool

	source Source
}

// resolve finds or makes one target's image, and brings the other tags of one that it has found up to date.
func (r *run) resolve(ctx context.Context, t target.Target) (Outcome, error) {
	outcome, err := r.obtain(ctx, t)
	if err != nil {
		return Outcome{}, err
	}
	if settler, ok := outcome.source.(Settler); ok && !outcome.New {
		outcome.Found, err = settler.Settle(ctx, t, outcome.Found)
	}
	return outcome, err
}

// obtain is the six steps.
func (r *run) obtain(ctx context.Context, t target.Target) (Outcome, error) {
	// 1. Look it up.
	if hit, found, err := r.lookUp(ctx, t); found || err != nil {
		return hit, err
	}

	// 2. Find out what a miss takes, and whether it is allowed.
	m := &miss{run: r, target: t, slot: r.slots.ticket()}
	defer m.close()
	if err := m.prepare(ctx); err != nil {
		return Outcome{}, err
	}

	// 3. Enter the gate.
	leave, err := m.enter(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer leave()

	// 4. Look again, since the gate may have been someone else's.
	if hit, found, err := r.lookUp(ctx, t); found || err != nil {
		return hit, err
	}

	// 5. Copy it, join its parts or build it, and check it.
	if err := m.produce(ctx); err != nil {
		return Outcome{}, err
	}

	// 6. Put it home.
	found, err := r.Home.Put(ctx, t, m.image, r.Refresh.modeFor(t))
	return Outcome{Found: found, Built: m.built, source: r.Home}, err
}

func (r *run) lookUp(ctx context.Context, t target.Target) (hit Outcome, found bool, err error) {
	outdated := r.Refresh.Outdated[t.Ref]
	if outdated == Any {
		return Outcome{}, false, nil
	}
	r.lookUps <- struct{}{}
	defer func() { <-r.lookUps }()

	hit.Found, hit.source, err = Stat(ctx, r.Lookups, t)
	if errors.Is(err, cache.ErrNotFound) {
		return Outcome{}, false, nil
	}
	if err != nil {
		return Outcome{}, false, err
	}
	return hit, hit.Digest != outdated, nil
}

// openAll takes the image of each target from where it was resolved. The caller closes them, after an error too.
func (r *run) openAll(ctx context.Context, targets []target.Target) ([]artifact.Artifact, error) {
	var images []artifact.Artifact
	for _, t := range targets {
		outcome, err := r.nodes[t.Ref]()
		if err != nil {
			return images, err
		}
		image, err := outcome.source.Get(ctx, t)
		if errors.Is(err, cache.ErrNotFound) {
			return images, errors.New(t.String() + " was removed meanwhile: run again")
		}
		if err != nil {
			return images, err
		}
		images = append(images, image)
	}
	return images, nil
}
