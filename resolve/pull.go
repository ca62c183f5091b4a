package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// Pull brings the named images, or all, into the engine, under their references and as NAME or NAME:VARIANT.
// It builds nothing. The results are those of the images that are there now.
func (r *Resolver) Pull(ctx context.Context, names ...string) ([]Result, error) {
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
		result, err := r.pull(ctx, t)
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

	docker := place.Engine{Machine: r.machine}
	pulled, found, err := flow.Transfer(ctx, r.sources(), docker, t)
	if err != nil {
		return Result{}, r.explainAbsence(ctx, t, err)
	}
	// Another commit's image keeps its own name, so that NAME stays this checkout's.
	_, byTree := t.TreeHash()
	if pulled.Key == t.Key || byTree && r.project.KeyMode == GitTreeKeys {
		err = docker.Name(ctx, pulled, r.project.Nickname())
	}
	pulled.Key = cmp.Or(pulled.Key, t.Key)
	return resultOf(pulled, Hit, found), err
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
