package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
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
// An image whose parent is refused is not copied either.
func (r *Resolver) Promote(ctx context.Context, request PromoteRequest) ([]Result, error) {
	to, err := r.promotionTarget(request.To)
	if err != nil {
		return nil, err
	}
	mode := flow.KeepFirst
	if request.Force {
		mode = flow.Replace
	}
	targets, broken := r.targets(ctx, request.Images...)

	errs := []error{broken}
	promoted := map[cache.Ref]flow.Found{}
	refused := map[cache.Ref]bool{}
	for _, t := range target.WithAncestors(targets) {
		refused[t.Ref] = slices.ContainsFunc(t.Parents, func(parent target.Target) bool { return refused[parent.Ref] })
		if !slices.ContainsFunc(targets, func(asked target.Target) bool { return asked.Ref == t.Ref }) {
			continue
		}
		if refused[t.Ref] {
			errs = append(errs, fmt.Errorf("%s: it is not copied, since its parent was not", t.ID()))
			continue
		}
		found, err := r.promote(ctx, t, to, mode)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", t.ID(), err))
			refused[t.Ref] = !errors.Is(err, ErrMiss) // A child is whole without a parent that was pruned.
			continue
		}
		promoted[t.Ref] = found
	}

	var results []Result
	for _, t := range targets {
		if found, ok := promoted[t.Ref]; ok {
			results = append(results, resultOf(t, Hit, found))
		}
	}
	return results, errors.Join(errs...)
}

func (r *Resolver) promotionTarget(given string) (string, error) {
	to, err := project.CheckRegistry(config.Text{Value: given})
	switch {
	case err != nil:
		return "", err
	case to == "" || to == r.project.Registry:
		return "", fault.Invalid("promote needs another registry to copy to: pass --to HOST/PATH")
	case slices.Contains(r.project.Tiers, to):
		return "", fault.Invalid("%s is under `read-from`, and so is never written to: "+
			"pass --read-from with the registry to copy from", to)
	case r.registryNames() == nil:
		return "", r.needRegistry("promote")
	default:
		return to, nil
	}
}

func (r *Resolver) promote(ctx context.Context, t target.Target, to string, mode flow.Mode) (flow.Found, error) {
	image, err := flow.Get(ctx, r.registries(), t)
	if err != nil {
		return flow.Found{}, r.explainAbsence(ctx, t, err)
	}
	defer image.Close()
	return r.publisher(Request{}, r.bases()).Promote(ctx, t, image, to, mode)
}
