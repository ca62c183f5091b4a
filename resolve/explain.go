package resolve

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Explanation is what is in a key.
type Explanation struct {
	Result
	Inputs hashing.Inputs `json:"-"`
	// Outside lists the paths outside its folder that a build script visibly reads.
	Outside []string `json:"outside,omitempty"`
	// Warnings says where the analysis had to widen, or lost the trail.
	Warnings []string `json:"warnings,omitempty"`
}

// Explain tells what is in the key of one image.
func (r *Resolver) Explain(ctx context.Context, name string) (Explanation, error) {
	image, err := r.one(ctx, name)
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{Result: resultOf(image, "", ""), Inputs: image.Inputs, Warnings: image.Notes}
	if image.Script != nil {
		explanation.Outside = image.Script.Outside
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
	_, notRevision := r.project.Git.Commit(ctx, against)
	if notRevision == nil {
		old, err := r.project.ImageAt(ctx, against, image)
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", against, err)
		}
		return image.Inputs.Diff(old.Inputs.SummaryLike(nil)), nil
	}
	ref := cache.ParseRef(against)
	if ref.Tag == "" {
		ref = image.Ref.With(against)
	}
	meta, err := r.recorded(ctx, ref)
	switch {
	case errors.Is(err, cache.ErrNotFound) && ref.Tag == against:
		return nil, notRevision
	case errors.Is(err, cache.ErrNotFound):
		return nil, fault.Invalid("there is no image %s to compare with", ref)
	case err == nil && meta.Inputs == nil:
		return nil, fault.Invalid("%s records no inputs, so imgkey did not publish it: compare with the revision that it was built from", ref)
	}
	return image.Inputs.Diff(meta.Inputs), err
}

// recorded reads an image's annotations, from this machine if it has the image and else from its registry.
func (r *Resolver) recorded(ctx context.Context, ref cache.Ref) (cache.Meta, error) {
	for _, entry := range r.site.Index.All() {
		if entry.Ref == ref.String() && entry.Meta.Inputs != nil {
			return entry.Meta, nil
		}
	}
	if r.offline || strings.HasPrefix(ref.Repo, "localhost/") || !ref.IsDigest() && strings.ContainsAny(ref.Tag, "/~^@{ ") {
		return cache.Meta{}, cache.ErrNotFound
	}
	return r.published(ctx, ref)
}

func (r *Resolver) published(ctx context.Context, ref cache.Ref) (cache.Meta, error) {
	raw, err := r.site.Registry.Manifest(ctx, ref)
	if err != nil {
		return cache.Meta{}, err
	}
	doc, err := cache.ParseDocument(raw)
	return cache.ReadMeta(doc.Annotations), err
}

// last returns what the last image of the same name records: the registry's, else this machine's newest.
func (r *Resolver) last(ctx context.Context, image *project.Image) (last cache.Meta) {
	if r.online() {
		if meta, err := r.published(ctx, image.Tag(cache.LastTag, "")); err == nil && meta.Inputs != nil {
			return meta
		}
	}
	for _, entry := range r.site.Index.All() {
		meta := entry.Meta
		if cache.ParseRef(entry.Ref).Repo == image.Ref.Repo && meta.Variant == image.Variant && meta.Inputs != nil && meta.Published.After(last.Published) {
			last = meta
		}
	}
	return last
}

// whyMiss says what differs from the last image of the same name. It needs no history.
func (r *Resolver) whyMiss(ctx context.Context, image *project.Image) string {
	last := r.last(ctx, image)
	switch changes := image.Inputs.Diff(last.Inputs); {
	case last.Inputs == nil:
		return "no earlier image of this name records its inputs"
	case len(changes) > 0 && last.Revision != "":
		return fmt.Sprintf("since the last image (commit %.7s):\n  %s", last.Revision, abridge(changes, "\n  "))
	case len(changes) > 0:
		return "since the last image:\n  " + abridge(changes, "\n  ")
	case last.Key != image.Key:
		return "its inputs differ from the last image's only in which platform or folder has them"
	case r.project.KeyMode == GitTreeKeys:
		return "the last image has the same inputs, and only its tag differs"
	default:
		return "the last image had the same key, and is gone"
	}
}

func (x *run) explainMiss(ctx context.Context, image *project.Image) {
	if !x.forced[image] {
		x.log.Infof("%s: miss; %s", image.ID(), x.whyMiss(ctx, image))
	}
	for _, note := range image.Notes {
		x.log.Warnf("%s", note)
	}
}
