package resolve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Request says what Resolve may do. The zero value resolves every image, and builds and publishes what is missing.
type Request struct {
	Images  []string
	NoBuild bool
	NoPush  bool
	// NoBuilderPush has a builder outside the engine export its layers to this machine, and not push them itself.
	NoBuilderPush bool
	// Force runs every step again on fresh bases, the children too, and replaces what is published.
	Force bool
	// MaxAge is Force for the images that were built longer ago than this, once for all who ask.
	MaxAge time.Duration
	// KeepPublished makes Force leave a published image in place.
	KeepPublished bool
	// TreeTag also sets the tag of the tree-hash step.
	TreeTag bool
	// Pin gives references of the form REF@DIGEST, once the image's recorded key is checked.
	Pin  bool
	Jobs int // builds at once
	// OnlyPlatform builds and publishes that part of each image, and joins the parts once all are there.
	OnlyPlatform string

	Wait         time.Duration // for a builder that has not begun, when this one may not push
	LeaseTimeout time.Duration

	// BuildTimeout bounds each build. With none, a script has DefaultBuildTimeout, and a Dockerfile no limit.
	BuildTimeout  time.Duration
	BuildAttempts int // these two are for a script
	RetryDelay    time.Duration
}

// The defaults for a build script are those of the tree-hash step.
const (
	DefaultBuildTimeout  = 90 * time.Minute
	DefaultBuildAttempts = 3
	DefaultRetryDelay    = 90 * time.Second
)

// Resolve looks each image up, and builds and publishes it on a miss. One that fails does not stop the others:
// the results are those that have an answer, in the order asked, and the error tells of the rest.
func (r *Resolver) Resolve(ctx context.Context, request Request) ([]Result, error) {
	if err := r.checkRequest(request); err != nil {
		return nil, err
	}
	if request.TreeTag != r.project.TreeTags {
		r.project = r.project.With(func(p *project.Project) { p.TreeTags = request.TreeTag })
	}
	asked, broken := r.targets(ctx, request.Images...)
	if asked == nil {
		return nil, broken
	}
	asked, err := onlyPlatform(request.OnlyPlatform, asked)
	if err != nil {
		return nil, err
	}
	targets, refresh, err := r.planRefresh(ctx, request, asked)
	if err != nil {
		return nil, err
	}
	if err := r.checkAliases(ctx, targets); err != nil {
		return nil, err
	}

	f := r.newFlow(ctx, request, targets)
	f.Refresh = refresh
	outcomes, errs := f.Resolve(ctx, targets)
	var joinErr error
	if request.OnlyPlatform != "" && r.publishes(request) {
		joinErr = r.joinParts(ctx, request, f, targets, outcomes)
	}

	var results []Result
	for i, t := range targets {
		result, err := r.result(ctx, request, t, outcomes[i], errs[i])
		if err != nil {
			errs[i] = fmt.Errorf("%s: %w", t.ID(), err)
		}
		if i < len(asked) && (err == nil || result.Status == Miss) {
			results = append(results, result)
			r.resolved[t.ID()] = resolvedTarget{Target: t, onlyHere: !r.publishes(request) || request.KeepPublished}
		}
	}
	if ctx.Err() != nil {
		return results, context.Cause(ctx)
	}
	return results, errors.Join(append(errs, broken, joinErr)...)
}

func (r *Resolver) result(
	ctx context.Context, request Request, t target.Target, outcome flow.Outcome, err error,
) (Result, error) {
	result := resultOf(t, Hit, outcome.Found)
	switch {
	case errors.Is(err, ErrMiss):
		result.Status = Miss
	case outcome.Built:
		result.Status = Built
	}
	if err == nil && request.Pin {
		err = r.pin(ctx, &result)
	}
	return result, err
}

func (r *Resolver) checkRequest(request Request) error {
	switch {
	case request.Force && request.NoBuild:
		return fault.Invalid("--force builds and --no-build does not: pass one of them")
	case request.MaxAge != 0 && (request.Force || request.NoBuild):
		return fault.Invalid("--max-age builds what is old, so it goes with neither --force nor --no-build: " +
			"`imgkey plan --max-age` only looks")
	case request.OnlyPlatform != "":
		return r.needRegistry("--only-platform")
	case request.Pin:
		return r.needRegistry("--pin")
	default:
		return nil
	}
}

// checkAliases finds a tag that cannot be, before any build.
func (r *Resolver) checkAliases(ctx context.Context, targets []target.Target) error {
	for _, t := range target.WithAncestors(targets) {
		if _, err := r.project.Aliases(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// pin makes a result's reference name its digest.
func (r *Resolver) pin(ctx context.Context, result *Result) error {
	ref := cache.ParseRef(result.Ref)
	_, err := r.registry.Head(ctx, ref.With(result.Digest))
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Invalid("--pin needs a published image, and %s is only on this machine: leave out --no-push", ref)
	}
	if err != nil {
		return err
	}
	if !ref.IsDigest() {
		result.Ref += "@" + result.Digest
	}
	return nil
}
