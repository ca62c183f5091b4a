package place

import (
	"context"

	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Tier is another registry than the target's own, which is only read.
type Tier struct {
	Registry
	Name string
}

// Stat implements flow.Place.
func (r Tier) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	return r.Registry.Stat(ctx, t.In(r.Name))
}

// Get implements flow.Source.
func (r Tier) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	return r.Registry.Get(ctx, t.In(r.Name))
}

// WholeIn finds a part in a tier that has the index of all its platforms.
type WholeIn struct{ flow.Place }

func whole(t target.Target) target.Target {
	if t.Part != "" {
		t.Ref = t.Whole
	}
	return t
}

// Stat implements flow.Place.
func (w WholeIn) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	return w.Place.Stat(ctx, whole(t))
}

// Get implements flow.Source.
func (w WholeIn) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	return w.Place.Get(ctx, whole(t))
}
