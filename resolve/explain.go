package resolve

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
)

// Explanation is what is in a key.
type Explanation struct {
	Result
	Inputs hashing.Inputs `json:"-"`
	// Outside lists the paths outside its folder that a build script visibly reads.
	Outside []string `json:"outside,omitempty"`
	// Unkeyed lists the args that reach the build and not the key.
	Unkeyed []string `json:"unkeyed,omitempty"`
	// Warnings says where the analysis had to widen, or lost the trail.
	Warnings []string `json:"warnings,omitempty"`
}

// Explain tells what is in the key of one image.
func (r *Resolver) Explain(ctx context.Context, name string) (Explanation, error) {
	image, err := r.one(ctx, name)
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{Result: resultOf(image, "", flow.Found{}), Inputs: image.Inputs, Warnings: image.Notes}
	if image.Recipe.Script != nil {
		explanation.Outside = image.Recipe.Script.Outside
	} else {
		explanation.Unkeyed = image.Recipe.Builds[0].Analysis.Unkeyed
	}
	return explanation, nil
}

// Diff tells how the inputs of one image differ from those at a git revision, or from those that an image
// records. An image is given by its reference, or by a tag of its own repository.
func (r *Resolver) Diff(ctx context.Context, name, against string) ([]string, error) {
	image, err := r.one(ctx, name)
	if err != nil {
		return nil, err
	}
	_, revisionErr := r.project.Git.Commit(ctx, against)
	if revisionErr == nil {
		old, err := r.project.TargetAt(ctx, against, image)
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", against, err)
		}
		return image.ChangesSince(old), nil
	}

	ref := cache.ParseRef(against)
	if ref.Tag == "" {
		ref = image.Ref.With(against)
	}
	meta, err := r.recorded(ctx, ref)
	switch {
	case errors.Is(err, cache.ErrNotFound) && ref.Tag == against:
		return nil, revisionErr
	case errors.Is(err, cache.ErrNotFound):
		return nil, fault.Invalid("there is no image %s to compare with", ref)
	case err != nil:
		return nil, err
	case meta.Inputs == nil:
		return nil, fault.Invalid("%s records no inputs, so imgkey did not publish it: "+
			"compare with the revision that it was built from", ref)
	default:
		return image.Changes(meta), nil
	}
}

// recorded reads an image's annotations, from this machine if it has the image and else from its registry.
func (r *Resolver) recorded(ctx context.Context, ref cache.Ref) (cache.Meta, error) {
	if meta := r.machine.Latest(func(entry index.Entry) bool { return entry.Ref == ref.String() }); meta.Inputs != nil {
		return meta, nil
	}
	isRevision := !ref.IsDigest() && strings.ContainsAny(ref.Tag, "/~^@{ ")
	if r.offline || strings.HasPrefix(ref.Repo, "localhost/") || isRevision {
		return cache.Meta{}, cache.ErrNotFound
	}
	return r.repo(ref.Repo).Meta(ctx, ref.Tag)
}
