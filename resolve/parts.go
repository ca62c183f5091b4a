package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// onlyPlatform returns the parts of the targets that are for one platform, or with none the targets themselves.
func onlyPlatform(spelled string, targets []target.Target) ([]target.Target, error) {
	if spelled == "" {
		return targets, nil
	}
	platform, err := project.NormalPlatform(spelled)
	if err != nil {
		return nil, err
	}
	var parts []target.Target
	for _, t := range targets {
		if slices.Contains(t.Platforms(), platform) {
			parts = append(parts, t.Only(platform))
		}
	}
	if parts == nil {
		return nil, fault.Invalid("no image that was asked for is built for %s: add that to its `platforms`", platform)
	}
	return parts, nil
}

// joinParts resolves the images of which these are parts, with leave to build nothing. Where that succeeds, the image
// becomes the part's outcome.
func (r *Resolver) joinParts(
	ctx context.Context, request Request, f flow.Flow, parts []target.Target, outcomes []flow.Outcome,
) error {
	var wholes []target.Target
	for _, part := range target.WithAncestors(parts) {
		if part.Part != "" {
			wholes = append(wholes, r.project.Whole(part))
		}
	}
	outdated := flow.Outdated{}
	if request.refreshes() && f.Refresh.Mode == flow.Replace {
		var err error
		outdated, err = flow.WithNewerParts(ctx, f.Lookups, wholes)
		if err != nil {
			return err
		}
	}
	impatient := r.gate(request)
	impatient.Watches = false // Whoever brings the last part joins them.
	f.Gate = impatient
	f.Maker = nil
	f.Copies = nil
	f.Refresh = flow.Refresh{Outdated: outdated, Mode: flow.Replace}
	f.Missed = func(context.Context, target.Target) {}

	joined, errs := f.Resolve(ctx, wholes)
	for i, whole := range wholes {
		asked := slices.IndexFunc(parts, func(part target.Target) bool { return part.Whole == whole.Ref })
		switch {
		case errors.Is(errs[i], ErrMiss):
			r.log.Infof("%s: other platforms are still missing, so it has no index yet", whole)
			errs[i] = nil
		case errs[i] != nil:
			errs[i] = fmt.Errorf("%s: joining its platforms: %w", whole, errs[i])
		case asked >= 0:
			outcomes[asked].Found = joined[i].Found
		}
	}
	return errors.Join(errs...)
}
