package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Pull brings the named images, or all, into the engine, under their references and as NAME or NAME:VARIANT.
// It builds nothing. The results are those of the images that are there now.
func (r *Resolver) Pull(ctx context.Context, names ...string) ([]Result, error) {
	return r.pullEach(ctx, names, r.pull)
}

// LazyPull says which images to pull lazily.
type LazyPull struct {
	Images []string
	NoPush bool // keep the profile of what their containers read on this machine
}

// PullLazily is Pull, but returns before the images' files have arrived. A result that is Lazy has a name of this
// machine as its Ref. An image that cannot be had in that way is pulled whole, with a warning.
func (r *Resolver) PullLazily(ctx context.Context, request LazyPull) ([]Result, error) {
	return r.pullEach(ctx, request.Images, func(ctx context.Context, t target.Target) (Result, error) {
		visit, result := r.mountLazily(ctx, t, lazyJob{noPush: request.NoPush})
		if visit == nil {
			return r.pull(ctx, t)
		}
		if _, err := visit.End(ctx); err != nil {
			return Result{}, err
		}
		r.log.Infof("%s: ready, and its files are fetched as containers read them", t.ID())
		return result, nil
	})
}

func (r *Resolver) pullEach(
	ctx context.Context, names []string, pull func(context.Context, target.Target) (Result, error),
) ([]Result, error) {
	targets, broken := r.targets(ctx, names...)
	if targets == nil {
		return nil, broken
	}
	if _, err := r.machine.Connect(ctx); err != nil {
		return nil, fmt.Errorf("%w\nstart Docker, or take the image's files with `imgkey export`", err)
	}
	var results []Result
	errs := []error{broken}
	for _, t := range targets {
		result, err := pull(ctx, t)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", t.ID(), err))
			continue
		}
		results = append(results, result)
	}
	return results, cmp.Or(context.Cause(ctx), errors.Join(errs...))
}

func (r *Resolver) pull(ctx context.Context, t target.Target) (Result, error) {
	if t.Ref.IsDigest() {
		return Result{}, fault.Invalid("the engine cannot give an image a digest as its name: " +
			"pull it by its tag, or with `docker pull`")
	}
	t = r.asResolved(ctx, t)
	unlock, err := r.lock(ctx, t)
	if err != nil {
		return Result{}, err
	}
	defer unlock()

	docker := r.engine()
	pulled, found, err := flow.Transfer(ctx, r.sources(), docker, t)
	if err != nil {
		return Result{}, r.explainAbsence(ctx, t, err)
	}
	if r.isThisCheckouts(t, pulled) {
		err = docker.Name(ctx, pulled, r.project.Nickname())
	}
	pulled.Key = cmp.Or(pulled.Key, t.Key)
	return resultOf(pulled, Hit, found), err
}

// isThisCheckouts reports whether the image that was found for a target gets its short names. Another commit's image
// does not, so that NAME stays this checkout's.
func (r *Resolver) isThisCheckouts(asked, found target.Target) bool {
	_, byTree := asked.TreeHash()
	return found.Key == asked.Key || byTree && r.project.KeyMode == GitTreeKeys
}

// asResolved gives a target the reference that resolve prints, which is a tier's if only that has the image.
func (r *Resolver) asResolved(ctx context.Context, t target.Target) target.Target {
	if len(r.project.Tiers) == 0 {
		return t
	}
	if found, _, err := flow.Stat(ctx, r.lookups(), t); err == nil {
		t.Ref = found.Ref
	}
	return t
}
