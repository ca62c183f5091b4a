package resolve

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// comparisonLimit is as long as a job should wait for a summary. Comparing two images may download layers.
const comparisonLimit = 30 * time.Second

// Summary is the story of the build behind a result. For a hit, that is the build which it saved.
type Summary struct {
	// Reason says why this Resolver found the image missing.
	Reason  string
	Built   time.Time
	Seconds float64 // zero if the image records none
	// Reused of its Steps came from a cache.
	Reused, Steps int
	// Main is set if the image was built for a branch, and the main line has another.
	Main *AgainstMain
}

// AgainstMain is how a branch's image differs from the main line's latest.
type AgainstMain struct {
	Size, Growth int64 // of the compressed layers
	// Packages is nil if the two could not be compared in time.
	Packages []compare.Change
}

// Summarize tells what is behind a result of Resolve. For a hit it reads the image's manifest, and nothing else.
func (r *Resolver) Summarize(ctx context.Context, result Result) (Summary, error) {
	t, known := r.resolved[result.Name]
	if !known {
		return Summary{}, errors.New(result.Name + " has not been resolved")
	}
	sources := r.sources()
	if result.Status == Built && t.onlyHere {
		sources = []flow.Lookup{r.machine}
	}
	image, err := flow.Get(ctx, sources, t.Target)
	if err != nil {
		return Summary{}, err
	}
	defer image.Close()

	summary := Summary{Reason: r.reasons.of(t.Target), Built: image.Meta().BuildTime()}
	timings, err := timingsOf(ctx, t.Target, image)
	if err != nil {
		return Summary{}, err
	}
	for _, timing := range timings {
		reused, all := timing.Reused()
		summary.Seconds += timing.Seconds
		summary.Reused += reused
		summary.Steps += all
	}
	if result.Status == Built && r.project.SideBranch(ctx) != "" {
		summary.Main, err = r.againstMain(ctx, t.Target, image)
	}
	if err != nil {
		r.log.Infof("%s: cannot compare it with the main line's image: %v", t.ID(), err)
	}
	return summary, nil
}

// resolvedTarget is what Resolve keeps for Summarize.
type resolvedTarget struct {
	target.Target
	onlyHere bool // a build of it was not published
}

// timingsOf returns the timing of each platform's build.
func timingsOf(ctx context.Context, t target.Target, image artifact.Artifact) ([]cache.Timing, error) {
	if !t.HasParts() {
		return []cache.Timing{image.Meta().Timing}, nil
	}
	index, err := image.Open(ctx)
	if err != nil {
		return nil, err
	}
	var timings []cache.Timing
	for _, part := range index.Manifests() {
		timings = append(timings, part.Meta().Timing)
	}
	return timings, nil
}

// againstMain returns nil if the main line has no image.
func (r *Resolver) againstMain(ctx context.Context, t target.Target, image artifact.Artifact) (*AgainstMain, error) {
	ctx, cancel := context.WithTimeout(ctx, comparisonLimit)
	defer cancel()
	last, err := target.First(r.registryNames().Repos(t.Name), func(repo string) (*cache.Image, error) {
		return r.registry.Get(ctx, cache.Ref{Repo: repo, Tag: t.Last().Tag})
	})
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	built, err := image.Open(ctx)
	if err != nil {
		return nil, err
	}
	platform := cmp.Or(t.Part, r.machine.Platform)
	before, beforeErr := place.Choose(last, platform)
	after, afterErr := place.Choose(built, platform)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}

	against := &AgainstMain{Size: after.Size(), Growth: after.Size() - before.Size()}
	difference, err := compare.Manifests(ctx, r.registry, before, after)
	against.Packages = difference.Packages
	return against, err
}
