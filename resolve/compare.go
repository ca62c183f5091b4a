package resolve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// Difference is how one image differs from another: in inputs, config, packages, and files by folder.
type Difference = compare.Difference

// Compare tells how two images differ, and downloads only what it must read. Each is a reference, an image of the
// checkout, or IMAGE@REVISION. A revision alone is one of the other side's image, or of the only one.
func (r *Resolver) Compare(ctx context.Context, before, after string) (Difference, error) {
	var names [2]string
	var records [2]cache.Meta
	var manifests [2]*cache.Image
	for i, name := range []string{before, after} {
		found, ref, err := r.findToCompare(ctx, name, r.imageAmong(before, after))
		if err != nil {
			return Difference{}, err
		}
		defer found.Close()
		image, err := found.Open(ctx)
		if err == nil {
			manifests[i], err = place.Choose(image, r.machine.Platform)
		}
		if err != nil {
			return Difference{}, err
		}
		names[i], records[i] = ref.String(), found.Meta()
	}
	d, err := compare.Manifests(ctx, r.registry, manifests[0], manifests[1])
	d.Before, d.After, d.Inputs = names[0], names[1], compare.Inputs(records[0].Inputs, records[1].Inputs)
	return d, err
}

// imageAmong returns the image that one side of a comparison names, if one does.
func (r *Resolver) imageAmong(sides ...string) string {
	for _, side := range sides {
		if id, _, _ := strings.Cut(side, "@"); slices.Contains(r.Names(), id) {
			return id
		}
	}
	return ""
}

// findToCompare takes a revision alone to be one of the implied image.
func (r *Resolver) findToCompare(ctx context.Context, name, implied string) (artifact.Artifact, cache.Ref, error) {
	if ref := cache.ParseRef(name); strings.Contains(ref.Repo, "/") && (digest.Digest(ref.Tag).Validate() == nil || ref.Tag != "" && !strings.Contains(name, "@")) {
		image, err := r.byReference(ctx, ref)
		return image, ref, err
	}
	id, rev, atRevision := strings.Cut(name, "@")
	if _, notRevision := r.project.Git.Commit(ctx, name); notRevision == nil && !slices.Contains(r.Names(), name) {
		id, rev, atRevision = implied, name, true
	}
	t, err := r.one(ctx, id)
	if err == nil && atRevision {
		t, err = r.project.TargetAt(ctx, rev, t)
	}
	if err != nil {
		return nil, cache.Ref{}, err
	}
	if r.online() && strings.HasPrefix(t.Ref.Repo, "localhost/") { // That commit's config named no registry yet.
		t = t.In(r.project.Registry)
	}
	image, err := flow.Get(ctx, r.sources(), t)
	if errors.Is(err, cache.ErrNotFound) {
		err = fault.Miss("%s has no image, which would be %s: build it with `imgkey resolve --at %s`", name, t.Ref, cmp.Or(rev, "HEAD"))
	}
	return image, t.Ref, err
}

func (r *Resolver) byReference(ctx context.Context, ref cache.Ref) (artifact.Artifact, error) {
	err := cache.ErrNotFound
	if !r.offline && !strings.HasPrefix(ref.Repo, "localhost/") {
		var image *cache.Image
		if image, err = r.registry.Get(ctx, base.Ref(ref.String())); err == nil {
			return artifact.Read(image), nil
		}
	}
	if key := r.machine.Latest(func(entry index.Entry) bool { return entry.Ref == ref.String() }).Key; key != "" && errors.Is(err, cache.ErrNotFound) {
		return r.machine.Get(ctx, target.Target{Key: key, Ref: ref, Packing: target.Packing{Compression: cache.Zstd}})
	}
	if errors.Is(err, cache.ErrNotFound) {
		err = fault.Miss("there is no image %s to compare", ref)
	}
	return nil, err
}
