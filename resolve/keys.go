package resolve

import (
	"cmp"
	"context"
	"strings"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Status is the outcome of a look-up.
type Status string

// The statuses.
const (
	Hit   Status = "hit"
	Miss  Status = "miss"
	Built Status = "built"
)

// Result is what is known of one image.
type Result struct {
	Name   string      `json:"name"` // NAME or NAME:VARIANT
	Key    hashing.Key `json:"key"`
	Ref    string      `json:"ref"`
	Digest string      `json:"digest,omitempty"` // of its manifest; the engine's ID for an image that never had one
	Status Status      `json:"status,omitempty"`
	// Replaced is the digest that the reference had before a refresh or a rollback.
	Replaced string `json:"replaced,omitempty"`
	// Lazy means that Ref is a name of this machine, for an image whose files are fetched as they are read.
	Lazy bool `json:"lazy,omitempty"`
}

func resultOf(t target.Target, status Status, found flow.Found) Result {
	return Result{
		Name:     t.ID(),
		Key:      t.Key,
		Ref:      cmp.Or(found.Ref, t.Ref).String(),
		Digest:   found.Digest,
		Status:   status,
		Replaced: found.Replaced,
	}
}

// Keys computes the keys of the named images, or of all. It needs no git repository, network or engine.
func (r *Resolver) Keys(ctx context.Context, names ...string) ([]Result, error) {
	targets, err := r.targets(ctx, names...)
	results := make([]Result, len(targets))
	for i, t := range targets {
		results[i] = resultOf(t, "", flow.Found{})
	}
	return results, err
}

// Names returns the names by which the project's images and their cells can be asked for.
func (r *Resolver) Names() []string {
	names := r.project.KnownNames()
	ids, _ := r.project.IDs() // A script's images have no cells.
	for _, id := range ids {
		if strings.Contains(id, ":") {
			names = append(names, id)
		}
	}
	return names
}

// targets returns as soon as the context ends, even from a walk or a read that would go on. If some images are broken,
// it returns the others beside the error.
func (r *Resolver) targets(ctx context.Context, names ...string) ([]target.Target, error) {
	if found := strings.Join(r.project.Found(), " and "); found != "" && r.isNews(found) {
		r.log.Infof("taking the images from %s", found)
	}
	var targets []target.Target
	done := make(chan error, 1)
	go func() {
		var err error
		targets, err = r.project.Targets(ctx, names...)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		for _, warning := range r.project.Unused(targets) {
			if r.isNews(warning) {
				r.log.Warnf("%s", warning)
			}
		}
		return targets, err
	}
}

// isNews is true once for each message.
func (r *Resolver) isNews(message string) bool {
	said := r.said[message]
	r.said[message] = true
	return !said
}

// one is for the commands that take a single image.
func (r *Resolver) one(ctx context.Context, name string) (target.Target, error) {
	names := strings.Fields(name)
	ids, err := r.project.IDs(names...)
	if err != nil {
		return target.Target{}, err
	}
	if len(ids) > 1 {
		const several = "this takes one image, and there are %d: name one, such as %s"
		return target.Target{}, fault.Invalid(several, len(ids), ids[0])
	}
	targets, err := r.targets(ctx, names...)
	if err != nil {
		return target.Target{}, err
	}
	return targets[0], nil
}
