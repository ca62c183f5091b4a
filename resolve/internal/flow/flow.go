package flow

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Flow is the parts that a run is made of.
type Flow struct {
	Lookups []Place  // where an image counts as a hit, in order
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
	place Place
}

// resolve is the flow for one target.
func (r *run) resolve(ctx context.Context, t target.Target) (Outcome, error) {
	// 1. Look it up.
	if hit, found, err := r.lookUp(ctx, t); found || err != nil {
		return r.settle(ctx, t, hit, err)
	}

	// 2. Find out what a miss takes, and whether it is allowed.
	image, err := r.prepare(ctx, t)
	if err != nil {
		return Outcome{}, err
	}
	defer func() { closeAny(image) }()

	// 3. Enter the gate.
	slot := r.slots.ticket()
	defer slot.release()
	leave, err := r.enter(ctx, t, image != nil, slot)
	if err != nil {
		return Outcome{}, err
	}
	defer leave()

	// 4. Look again, since the gate may have been someone else's.
	if hit, found, err := r.lookUp(ctx, t); found || err != nil {
		return r.settle(ctx, t, hit, err)
	}

	// 5. Copy it or make it, and check it.
	if image == nil {
		image, err = r.findCopy(ctx, t)
	}
	built := image == nil && err == nil
	if built {
		image, err = r.make(ctx, t, slot)
	}
	if err == nil && r.Check != nil {
		err = r.Check.Check(ctx, t, image)
	}
	if err != nil {
		return Outcome{}, err
	}

	// 6. Put it home.
	found, err := r.Home.Put(ctx, t, image, r.modeFor(t))
	return r.settle(ctx, t, Outcome{found, built, r.Home}, err)
}

func (r *run) lookUp(ctx context.Context, t target.Target) (Outcome, bool, error) {
	outdated := r.Refresh.Outdated[t.Ref]
	if outdated == Any {
		return Outcome{}, false, nil
	}
	r.lookUps <- struct{}{}
	defer func() { <-r.lookUps }()
	found, place, err := Stat(ctx, r.Lookups, t)
	if errors.Is(err, cache.ErrNotFound) {
		return Outcome{}, false, nil
	}
	return Outcome{Found: found, place: place}, err == nil && found.Digest != outdated, err
}

func (r *run) settle(ctx context.Context, t target.Target, outcome Outcome, err error) (Outcome, error) {
	if settler, ok := outcome.place.(Settler); ok && err == nil {
		outcome.Found, err = settler.Settle(ctx, t, outcome.Found)
	}
	return outcome, err
}

// prepare returns a copy if there is one. Otherwise it resolves the parents, so that the gate is not held for them.
func (r *run) prepare(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	image, err := r.findCopy(ctx, t)
	if err == nil && image == nil && r.Refresh.Outdated[t.Ref] == "" {
		r.Missed(ctx, t)
	}
	if err != nil || image == nil && r.Maker == nil {
		return nil, err
	}
	err = t.CheckRef()
	if guarded, ok := r.Home.(Guarded); ok && err == nil {
		err = guarded.CheckPut(ctx, t)
	}
	if err == nil && image == nil && r.Check != nil {
		err = r.Check.CanCheck(ctx, t)
	}
	if err == nil && image == nil {
		_, err = r.parents(ctx, t)
	}
	if err != nil {
		closeAny(image)
		return nil, err
	}
	return image, nil
}

// enter takes a slot before the gate, so that no other process waits for a key that is merely queued here, and gives
// the slot up while it waits, so that other images are built meanwhile.
func (r *run) enter(ctx context.Context, t target.Target, copies bool, slot *ticket) (leave func(), err error) {
	if r.Maker != nil {
		if err := slot.take(ctx); err != nil {
			return nil, err
		}
	}
	return r.Gate.Enter(ctx, t, Turn{
		Builds: r.Maker != nil && !copies, Copies: copies, Alone: r.Refresh.Outdated[t.Ref] == Any, Waiting: slot.release,
		Done: func(ctx context.Context) (bool, error) {
			_, found, err := r.lookUp(ctx, t)
			return found, err
		},
	})
}

// findCopy returns nil if no source has all of the target's own image.
func (r *run) findCopy(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	oldest := r.Refresh.Oldest
	if r.Refresh.Outdated[t.Ref] != "" {
		oldest = r.Refresh.Since
	}
	for _, source := range r.Copies {
		image, err := source.Get(ctx, t)
		switch {
		case errors.Is(err, cache.ErrNotFound):
		case err != nil:
			return nil, err
		case image.Meta().Key == t.Key && !image.Meta().BuildTime().Before(oldest) && isAllOf(ctx, image, t):
			r.Log.Infof("%s: taking a copy that was built %s ago", t.ID(), ui.Age(image.Meta().BuildTime()))
			return image, nil
		default:
			image.Close()
		}
	}
	return nil, nil
}

// isAllOf reports whether an image of a target's key has the target's platforms.
func isAllOf(ctx context.Context, image artifact.Artifact, t target.Target) bool {
	if t.Part != "" {
		return artifact.IsFor(ctx, image, t.Part)
	}
	return artifact.Covers(ctx, image, len(t.Recipe.Builds))
}

func (r *run) make(ctx context.Context, t target.Target, slot *ticket) (artifact.Artifact, error) {
	if r.Maker == nil {
		return nil, fault.Miss("%s does not exist, and building is not allowed", t.Ref)
	}
	if err := slot.take(ctx); err != nil {
		return nil, err
	}
	parents, err := r.openParents(ctx, t)
	defer func() { closeAny(parents...) }()
	if err != nil {
		return nil, err
	}
	return r.Maker.Make(ctx, Order{Target: t, On: parents, Fresh: r.Refresh.Outdated[t.Ref] != ""})
}

func (r *run) modeFor(t target.Target) Mode {
	if r.Refresh.Outdated[t.Ref] == "" {
		return KeepFirst
	}
	return r.Refresh.Mode
}

func closeAny(images ...artifact.Artifact) {
	for _, image := range images {
		if image != nil {
			image.Close()
		}
	}
}
