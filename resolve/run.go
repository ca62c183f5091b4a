package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// run is one call of Resolve: the graph of its images, each resolved once and on demand.
type run struct {
	*Resolver
	Request
	started  time.Time
	asked    []*project.Image
	extra    []*project.Image // children that Force rebuilds unasked
	forced   map[*project.Image]bool
	nodes    map[*project.Image]*node
	byKey    map[hashing.Key][]*project.Image
	builds   chan struct{} // a place for each build that may run
	lookUps  chan struct{}
	buildKit func() (*build.BuildKit, error)
	bases    sync.Map // of func() base, by reference and platform
}

type node struct {
	resolve func() (Result, error)
	aliases project.Aliases
}

func (r *Resolver) newRun(ctx context.Context, request Request) (*run, error) {
	if err := r.checkRequest(request); err != nil {
		return nil, err
	}
	x := &run{
		Resolver: r, Request: request, started: time.Now(),
		forced: map[*project.Image]bool{}, nodes: map[*project.Image]*node{}, byKey: map[hashing.Key][]*project.Image{},
		builds: make(chan struct{}, max(1, request.Jobs)), lookUps: make(chan struct{}, registry.Parallelism),
		buildKit: sync.OnceValues(func() (*build.BuildKit, error) { return build.FindBuildKit(ctx, r.project.Root) }),
	}
	var err error
	if x.asked, err = r.project.Images(ctx, request.Images...); err != nil {
		return nil, err
	}
	if request.Force {
		if err := x.markForced(ctx); err != nil {
			return nil, err
		}
	}
	for _, image := range withAncestors(slices.Concat(x.asked, x.extra)) {
		n := &node{resolve: sync.OnceValues(func() (Result, error) { return x.resolve(ctx, image) })}
		if n.aliases, err = r.project.Aliases(ctx, image); err != nil {
			return nil, err
		}
		x.nodes[image], x.byKey[image.Key] = n, append(x.byKey[image.Key], image)
	}
	return x, nil
}

func (r *Resolver) checkRequest(request Request) error {
	switch {
	case request.Force && request.NoBuild:
		return fault.Invalid("--force builds and --no-build does not: pass one of them")
	case request.Pin:
		return r.needRegistry("--pin")
	}
	return nil
}

// markForced forces the images that were asked for, and all that build on them.
func (x *run) markForced(ctx context.Context) error {
	for _, image := range x.asked {
		x.forced[image] = true
	}
	if len(x.Images) == 0 || !x.project.Configured() {
		return nil
	}
	children, err := x.project.Children(ctx)
	for _, child := range withAncestors(children) {
		if !x.forced[child] && slices.ContainsFunc(child.Parents, func(parent *project.Image) bool { return x.forced[parent] }) {
			x.forced[child], x.extra = true, append(x.extra, child)
		}
	}
	return err
}

// withAncestors returns images and all that they build on, each once and after its parents.
func withAncestors(images []*project.Image) (all []*project.Image) {
	seen := map[*project.Image]bool{}
	var visit func([]*project.Image)
	visit = func(images []*project.Image) {
		for _, image := range images {
			if !seen[image] {
				seen[image] = true
				visit(image.Parents)
				all = append(all, image)
			}
		}
	}
	visit(images)
	return all
}

func (x *run) all(ctx context.Context) ([]Result, error) {
	images := slices.Concat(x.asked, x.extra)
	results, errs := x.resolveEach(images)
	var answered []Result
	for i, image := range images {
		if errs[i] == nil && x.Pin {
			errs[i] = x.pin(ctx, image, &results[i])
		}
		if errs[i] != nil {
			errs[i] = fmt.Errorf("%s: %w", image.ID(), errs[i])
		}
		if i < len(x.asked) && (errs[i] == nil || results[i].Status == Miss) {
			answered = append(answered, results[i])
		}
	}
	return answered, cmp.Or(context.Cause(ctx), errors.Join(errs...))
}

func (x *run) resolveEach(images []*project.Image) ([]Result, []error) {
	results, errs := make([]Result, len(images)), make([]error, len(images))
	var running sync.WaitGroup
	for i, image := range images {
		running.Go(func() { results[i], errs[i] = x.nodes[image].resolve() })
	}
	running.Wait()
	return results, errs
}

func (x *run) resolveParents(ctx context.Context, image *project.Image) error {
	_, errs := x.resolveEach(image.Parents)
	for i, err := range errs {
		if err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("its parent %s: %w", image.Parents[i].ID(), err))
		}
	}
	return nil
}

// takeTurn waits for a place among this run's builds, and only then for the key's lock, so that no other
// process waits on a key that is merely queued here.
func (x *run) takeTurn(ctx context.Context, image *project.Image) (release func(), err error) {
	places := x.builds
	if x.NoBuild {
		places = make(chan struct{}, 1) // With nothing to build, all may wait side by side.
	}
	select {
	case places <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	unlock, err := x.lockKey(ctx, image)
	if err != nil {
		<-places
		return nil, err
	}
	return sync.OnceFunc(func() { unlock(); <-places }), nil
}

func (r *Resolver) lockKey(ctx context.Context, image *project.Image) (unlock func(), err error) {
	return scratch.Lock(ctx, r.site.KeyLock(image.Key), func() {
		r.log.Infof("%s: waiting for another job on this machine that is working on the same key", image.ID())
	})
}

func (x *run) mayPush() bool { return x.online() && !x.NoPush }
