package resolve

import (
	"context"
	"errors"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/compare/miss"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func (r *Resolver) misses() miss.Explainer {
	return miss.Explainer{
		Project:    r.project,
		Machine:    r.machine,
		Registry:   r.registry,
		Registries: r.registryNames(),
		Publishes:  r.online(),
	}
}

func (r *Resolver) explainMiss(ctx context.Context, t target.Target) {
	reason := r.misses().Why(ctx, t)
	r.reasons.byRef.Store(t.Ref, reason)
	r.log.Infof("%s: miss; %s", t.ID(), reason)
}

// reasons keeps why each target missed. Misses are explained side by side.
type reasons struct{ byRef sync.Map }

func (r *reasons) of(t target.Target) string {
	stored, _ := r.byRef.Load(t.Ref)
	reason, _ := stored.(string)
	return reason
}

// explainAbsence turns "not found", for a command that does not build, into a miss with its reason.
func (r *Resolver) explainAbsence(ctx context.Context, t target.Target, err error) error {
	if !errors.Is(err, cache.ErrNotFound) {
		return err
	}
	if stored, err := r.machine.Layout.Get(ctx, t.Ref); err == nil {
		if err := cache.CheckKey(t.Ref, stored.Meta().Key); err != nil {
			return err
		}
	}
	if edits := r.misses().Edits(ctx, t); edits != "" {
		return fault.Miss("there is no image for this checkout, because of edits that are not committed:\n  %s\n"+
			"take the commit's image with --at HEAD, or build this one with `imgkey resolve --no-push` "+
			"or `imgkey run --build`", edits)
	}
	return fault.Miss("%s does not exist; %s\n"+
		"build it with `imgkey resolve`, or take another commit's image with --at REV",
		t.Ref, r.misses().Why(ctx, t))
}
