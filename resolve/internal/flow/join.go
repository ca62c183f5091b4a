package flow

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Join makes the image of a target of several platforms: an index of its parts, which keep their digests.
// It reads from the parts for as long as it is used.
func Join(ctx context.Context, t target.Target, parts []artifact.Artifact) (artifact.Artifact, error) {
	var manifests []*cache.Image
	meta := parts[0].Meta()
	oldestStep := meta.StepsTime()
	for i, part := range parts {
		recorded, err := artifact.Recorded(ctx, part)
		if err != nil {
			return nil, err
		}
		manifest := *recorded
		manifest.Platform, err = v1.ParsePlatform(t.Platforms()[i])
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, &manifest)

		// The whole is as old as its oldest part.
		if part.Meta().BuildTime().Before(meta.BuildTime()) {
			meta = part.Meta()
		}
		if part.Meta().StepsTime().Before(oldestStep) {
			oldestStep = part.Meta().StepsTime()
		}
	}
	meta.OldestStep = oldestStep
	// Each part has its own.
	meta.Parents = nil
	meta.Timing.Steps = nil
	if meta.Inputs == nil {
		meta.Inputs = t.Inputs.SummaryShowing(func(_, _ string) bool { return false })
	}
	return artifact.Unrecorded(cache.Combine(manifests), meta), nil
}

// WithNewerParts outdates those images of several platforms of which a part has been built again since their join.
func WithNewerParts(ctx context.Context, lookups []Lookup, targets []target.Target) (Outdated, error) {
	outdated := Outdated{}
	for _, t := range targets {
		lacks, err := lacksNewerPart(ctx, lookups, t)
		if err != nil {
			return nil, err
		}
		if lacks {
			outdated[t.Ref] = Any // Another machine's join may have missed this one's part.
		}
	}
	return outdated, nil
}

func lacksNewerPart(ctx context.Context, lookups []Lookup, t target.Target) (bool, error) {
	whole, err := lineageIn(ctx, lookups, t)
	if err != nil || whole == nil {
		return false, err
	}
	for _, part := range t.Parts() {
		current, err := lineageIn(ctx, lookups, part)
		if err != nil {
			return false, err
		}
		if current != nil && !whole.Has(current[0].BuildTime()) {
			return true, nil
		}
	}
	return false, nil
}
