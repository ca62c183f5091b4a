package maker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
)

// slowMiss is how long a build takes before a cache is worth a word of advice.
const slowMiss = time.Minute

// findStart chooses the earlier builds that this one starts from.
func (j *job) findStart(ctx context.Context, b target.Build, own cache.Meta) reuse.Start {
	if j.Cold {
		return reuse.Start{}.Afresh(time.Now())
	}
	start := j.Earlier.Find(ctx, j.Target, own, platformOf(b), j.Oldest)
	if j.Fresh {
		return start.Afresh(j.Since)
	}
	return start
}

// reuseOf tells the builder which steps it may take.
func (j *job) reuseOf(ctx context.Context, start reuse.Start, builder *build.BuildKit) build.Reuse {
	options := build.Reuse{
		Inline:    j.BuildCache.SharesSteps(),
		Refreshed: start.Refreshed,
		NotBefore: slices.MaxFunc([]time.Time{start.Refreshed, start.RolledBack, j.Oldest}, time.Time.Compare),
	}
	images := start.Images()
	if !options.Inline || images == nil {
		return options
	}
	if builder.IsPodman() {
		j.Log.Infof("%s: Podman cannot take steps from a published image, so it reuses only its own", j.Target)
		return options
	}
	for _, image := range images {
		if j.canUnpack(ctx, builder, image) {
			options.From = append(options.From, reuse.RefOf(image))
		}
	}
	options.Insecure = j.Bases.Registry.Route(ctx).Insecure && !builder.InEngine
	return options
}

func (j *job) canUnpack(ctx context.Context, builder *build.BuildKit, image *cache.Image) bool {
	isZstd := func(layer cache.Blob) bool { return layer.Compression() == cache.Zstd }
	return !builder.InEngine || j.engineIsModern(ctx) || !slices.ContainsFunc(image.Layers, isZstd)
}

// buildFrom builds on earlier builds. If their steps turn out to be damaged or too old, it builds again without them.
func (j *job) buildFrom(
	ctx context.Context, start reuse.Start, builder *build.BuildKit, request build.Request,
) (artifact.PlatformImage, error) {
	image, err := j.buildOnce(ctx, start, builder, request)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, build.ErrBuilder) && j.request.Reuse.From != nil:
		j.Log.Warnf("%s: building again without the build cache, which may be damaged", j.Target)
	case err == nil && j.oldestStep.Before(j.Oldest):
		j.Log.Infof("%s: building again, since the builder reused a step that ran %s ago", j.Target, ui.Age(j.oldestStep))
	default:
		return image, err
	}
	return j.buildOnce(ctx, start.Afresh(time.Now()), builder, request)
}

func (j *job) buildOnce(
	ctx context.Context, start reuse.Start, builder *build.BuildKit, request build.Request,
) (artifact.PlatformImage, error) {
	began := time.Now()
	request.Reuse = j.reuseOf(ctx, start, builder)
	j.start = start
	j.request = request
	mounts := j.restoreMounts(ctx, builder)
	result, err := mounts.during(ctx, func() (build.Result, error) { return builder.Build(ctx, j.request) })
	if err != nil {
		return nil, err
	}
	image, err := j.imageOf(ctx, result)
	if err != nil {
		return nil, err
	}
	if err := j.checkUnread(result.Steps); err != nil {
		return nil, err
	}
	j.steps = result.Steps
	j.oldestStep, err = j.findOldestStep(ctx, image, began)
	if j.BuildCache.Mode == target.CacheUnasked && start.OldestStep != (time.Time{}) && time.Since(began) > slowMiss {
		j.Log.Infof("%s: `build-cache: steps` would let the next miss reuse unchanged steps on any machine; "+
			"with `layers: delta` it publishes the layers as they were built too", j.Target)
	}
	return image, err
}

// findOldestStep returns a time before which no RUN of the image ran, as far as the builder and the earlier images say.
func (j *job) findOldestStep(ctx context.Context, image artifact.PlatformImage, began time.Time) (time.Time, error) {
	reusedRun := func(step build.Step) bool { return step.Reused && step.Instruction == "RUN" }
	if !slices.ContainsFunc(j.steps, reusedRun) {
		return began, nil
	}
	times := []time.Time{began}
	if !j.start.OldestStep.IsZero() {
		times = append(times, j.start.OldestStep)
	}
	// The builder's own cache may hold steps of no image that is known. The history has their times, unless it is dated.
	outline, err := image.Outline(ctx)
	analysis := j.Recipe.Builds[0].Analysis
	if err == nil && !analysis.IsDated() {
		runs := slices.DeleteFunc(slices.Clone(outline.Steps), func(step artifact.Step) bool {
			return !strings.HasPrefix(step.Command, "RUN ")
		})
		for _, run := range runs[max(0, len(runs)-analysis.Runs):] {
			times = append(times, run.Created.Add(time.Second)) // An engine rounds them down.
		}
	}
	oldest := slices.MinFunc(times, time.Time.Compare)
	if oldest.Before(j.start.Refreshed) {
		oldest = j.start.Refreshed
	}
	return oldest, err
}
