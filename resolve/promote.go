package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// PromoteRequest says what Promote copies. No image means all.
type PromoteRequest struct {
	Images []string
	To     string // a registry, as HOST/PATH
	Force  bool   // replace a later build that it has
}

// Promote copies published images to another registry under the same digests, with their signatures and attestations.
func (r *Resolver) Promote(ctx context.Context, request PromoteRequest) (results []Result, err error) {
	to, err := project.CheckRegistry(config.Text{Value: request.To})
	switch {
	case err != nil:
		return nil, err
	case to == "" || to == r.project.Registry:
		return nil, fault.Invalid("promote needs another registry to copy to: pass --to HOST/PATH")
	case slices.Contains(r.project.Tiers, to):
		return nil, fault.Invalid("%s is under `read-from`, and so is never written to: pass --read-from with the registry to copy from", to)
	case r.registries() == nil:
		return nil, r.needRegistry("promote")
	}
	mode := flow.KeepFirst
	if request.Force {
		mode = flow.Replace
	}
	targets, err := r.targets(ctx, request.Images...)
	for _, t := range targets {
		image, problem := flow.Get(ctx, r.registries(), t)
		var found flow.Found
		if problem = r.explainAbsence(ctx, t, problem); problem == nil {
			found, problem = r.publisher(r.bases()).Promote(ctx, t.In(to), image, mode)
		}
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.ID(), problem))
		} else {
			results = append(results, resultOf(t, Hit, found))
		}
	}
	return results, err
}
