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
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// namedImage is an image that is open for reading.
type namedImage struct {
	ref      cache.Ref
	meta     cache.Meta
	whole    *cache.Image
	manifest *cache.Image // of the platform that is asked for
	close    func()
}

// openNamed opens a reference, an image of the checkout, IMAGE@REVISION, or a revision of the implied image.
func (r *Resolver) openNamed(ctx context.Context, name, implied string) (namedImage, error) {
	found, ref, err := r.findNamed(ctx, name, implied)
	if err != nil {
		return namedImage{}, err
	}
	image := namedImage{ref: ref, meta: found.Meta(), close: found.Close}
	image.whole, err = found.Open(ctx)
	if err == nil {
		image.manifest, err = place.Choose(image.whole, r.machine.Platform)
	}
	if err != nil {
		found.Close()
		return namedImage{}, err
	}
	return image, nil
}

func (r *Resolver) findNamed(ctx context.Context, name, implied string) (artifact.Artifact, cache.Ref, error) {
	id, rev, _ := strings.Cut(name, "@")
	// `diff IMAGE A B` makes IMAGE@A of a reference too.
	for _, text := range []string{rev, name} {
		if ref, isReference := asReference(text); isReference {
			image, err := r.byReference(ctx, ref)
			return image, ref, err
		}
	}
	if r.isRevision(ctx, name) {
		id, rev = implied, name
	}
	t, err := r.oneAt(ctx, id, rev)
	if err != nil {
		return nil, cache.Ref{}, err
	}
	image, err := flow.Get(ctx, r.sources(), t)
	if errors.Is(err, cache.ErrNotFound) {
		err = fault.Miss("%s has no image, which would be %s: build it with `imgkey resolve --at %s`",
			cmp.Or(name, t.ID()), t.Ref, cmp.Or(rev, "HEAD"))
	}
	return image, t.Ref, err
}

// asReference takes only HOST/PATH:TAG and HOST/PATH@DIGEST.
func asReference(text string) (cache.Ref, bool) {
	ref := cache.ParseRef(text)
	hasDigest := digest.Digest(ref.Tag).Validate() == nil
	hasTag := ref.Tag != "" && !strings.Contains(text, "@")
	return ref, strings.Contains(ref.Repo, "/") && (hasDigest || hasTag)
}

func (r *Resolver) isRevision(ctx context.Context, name string) bool {
	if name == "" || slices.Contains(r.Names(), name) {
		return false
	}
	_, err := r.project.Git.Commit(ctx, name)
	return err == nil
}

// oneAt returns an image of a revision, or with none of the checkout.
func (r *Resolver) oneAt(ctx context.Context, id, rev string) (target.Target, error) {
	t, err := r.one(ctx, id)
	if err != nil || rev == "" {
		return t, err
	}
	t, err = r.project.TargetAt(ctx, rev, t)
	if err != nil {
		return target.Target{}, err
	}
	if r.online() && isLocalName(t.Ref) { // That commit's config named no registry yet.
		t = t.In(r.project.Registry)
	}
	return t, nil
}

func isLocalName(ref cache.Ref) bool { return strings.HasPrefix(ref.Repo, "localhost/") }

func (r *Resolver) byReference(ctx context.Context, ref cache.Ref) (artifact.Artifact, error) {
	if !r.offline && !isLocalName(ref) {
		image, err := r.registry.Get(ctx, base.Ref(ref.String()))
		if err == nil {
			return artifact.Read(image), nil
		}
		if !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
	}
	key := r.machine.Latest(func(entry index.Entry) bool { return entry.Ref == ref.String() }).Key
	if key == "" {
		return nil, fault.Miss("there is no image %s", ref)
	}
	return r.machine.Get(ctx, target.Target{Key: key, Ref: ref, Packing: target.Packing{Compression: cache.Zstd}})
}
