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
	images := make([]artifact.Artifact, 1+len(t.Parents))
	for i, each := range append([]target.Target{t}, t.Parents...) {
		if images[i], err = flow.Get(ctx, r.sources(), each); err != nil {
			return nil, r.explainAbsence(ctx, each, err)
		}
		defer images[i].Close()
	}
	unlock, err := r.gate().Lock(ctx, t)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// A script gets a name that no registry has, so that it cannot publish whatever it does.
	t.Ref.Repo = "localhost:0/" + t.Name
	m := r.newMaker(ctx, Request{}, r.bases())
	m.Registry = nil
	rebuilt, err := m.Make(ctx, flow.Order{Target: t, On: images[1:], Fresh: true})
	if err != nil {
		return nil, err
	}
	defer rebuilt.Close()
	dir, err := r.machine.Dir.NewScratch()
	if err != nil {
		return nil, err
	}
	defer dir.Remove()
	return compare.Artifacts(ctx, images[0], rebuilt, dir.Path)
}
