package resolve

import (
	"context"

	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Rebuild builds one image again with no cache, on its parents as they are, and keeps and publishes nothing.
// It returns the files and settings in which the result differs from the image that the key finds.
func (r *Resolver) Rebuild(ctx context.Context, name string) ([]string, error) {
	t, err := r.one(ctx, name)
	if err != nil {
		return nil, err
	}
	var open []artifact.Artifact
	defer func() { artifact.CloseAll(open...) }()
	for _, each := range append([]target.Target{t}, t.Parents...) {
		image, err := flow.Get(ctx, r.sources(), each)
		if err != nil {
			return nil, r.explainAbsence(ctx, each, err)
		}
		open = append(open, image)
	}
	existing, parents := open[0], open[1:]

	unlock, err := r.lock(ctx, t)
	if err != nil {
		return nil, err
	}
	defer unlock()
	builds := t.Parts()
	if builds == nil {
		builds = []target.Target{t}
	}
	maker := r.maker(ctx, Request{NoPush: true}, r.bases())
	var rebuilt []artifact.Artifact
	defer func() { artifact.CloseAll(rebuilt...) }()
	for _, build := range builds {
		build.Parents = t.Parents
		image, err := maker.Make(ctx, flow.Order{Target: build, On: parents, Fresh: true, Cold: true})
		if err != nil {
			return nil, err
		}
		rebuilt = append(rebuilt, image)
	}

	whole := rebuilt[0]
	if t.HasParts() {
		whole, err = flow.Join(ctx, t, rebuilt)
		if err != nil {
			return nil, err
		}
	}
	dir, err := r.machine.Dir.NewScratch()
	if err != nil {
		return nil, err
	}
	defer dir.Remove()
	return compare.Artifacts(ctx, existing, whole, dir.Path)
}
