package maker

import (
	"context"
	"errors"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// tidyLimit keeps a registry that is down from holding up an exit.
const tidyLimit = 10 * time.Second

// gainsByPush reports whether a push by the builder is likely to beat an export to this machine.
func (j *job) gainsByPush(builder *build.BuildKit, start reuse.Start) bool {
	if !j.Packing.Recompresses() {
		return true
	}
	// The new layers then go up twice. But to export the image, a lazy builder would have to pull all that it reused.
	reusesLazily := builder.Lazy && j.BuildCache.SharesSteps() && start.Images() != nil
	return reusesLazily && j.Packing.Lazy == chunked.Stargz && !j.Packing.Delta
}

// offerPush returns where the builder may push by digest, which spares the layers the way through this machine.
// It is nil where the builder cannot reach the registry as imgkey does. base names what the image starts from.
func (j *job) offerPush(ctx context.Context, builder *build.BuildKit, base string) (*build.Push, error) {
	if builder.InEngine || !j.BuilderPush {
		return nil, nil
	}
	route := j.Registry.Route(ctx)
	if !route.DockerCredentials || route.Loopback && !builder.OnThisHost {
		return nil, nil
	}
	// BuildKit does not mount a base from every registry, but skips what it finds there.
	b := j.Recipe.Builds[0]
	for _, ref := range j.RefsOf(b, base) {
		if root := j.Bases.InRegistry(ctx, ref, platformOf(b)); root != nil {
			j.Registry.Mount(ctx, j.Ref.Repo, root.Blobs)
			break
		}
	}

	// With a record, the builder's manifest is prune's to delete, should it have to stay.
	meta, err := j.Meta(ctx, j.Target)
	if err != nil {
		return nil, err
	}
	owner := cache.Meta{
		Key:       meta.Key,
		Variant:   meta.Variant,
		Source:    meta.Source,
		Project:   meta.Project,
		Home:      meta.Home,
		Published: meta.Published,
	}
	return &build.Push{Repo: j.Ref.Repo, Insecure: route.Insecure, Annotations: owner.Annotations()}, nil
}

// pushed is the manifests that a builder has pushed. They would keep the blobs from ever being freed, so they go when
// the artifact is closed, by which time the published one holds the blobs.
type pushed struct {
	repo      published.Repo
	manifests []*cache.Image
}

func (j *job) takePushed(ctx context.Context, digest v1.Hash) (artifact.PlatformImage, error) {
	image, err := j.Registry.Get(ctx, j.Ref.At(digest))
	if errors.Is(err, cache.ErrNotFound) {
		return nil, fault.Registry("the builder has pushed %s, and it is not there as seen from this machine: "+
			"pass --no-builder-push", j.Ref.At(digest))
	}
	if err != nil {
		return nil, err
	}
	manifests := &pushed{repo: j.repo(), manifests: append([]*cache.Image{image}, image.Children...)}
	j.cleanup.Add(func() { manifests.drop(ctx) })
	j.pushed = manifests
	return artifact.Manifest{Image: image.Manifests()[0]}, nil
}

// drop leaves the manifests for prune where the credentials may push but not delete.
func (p *pushed) drop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	for _, manifest := range p.manifests {
		if err := p.repo.Delete(ctx, manifest.Digest()); err != nil {
			p.repo.Log.Debugf("leaving the builder's manifest for prune: %v", err)
			p.repo.LeaveForPrune(ctx, manifest)
		}
	}
}

// salvageable is an artifact that a builder has pushed.
type salvageable struct {
	*artifact.Built
	pushed *pushed
}

// Salvage implements artifact.Salvager, for an image of one manifest.
func (s salvageable) Salvage(ctx context.Context) (cache.Ref, bool) {
	if len(s.pushed.manifests) != 1 {
		return cache.Ref{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	only := s.pushed.manifests[0]
	s.pushed.manifests = nil
	s.pushed.repo.LeaveForPrune(ctx, only)
	return cache.Ref{Repo: s.pushed.repo.Name}.At(only.Digest()), true
}
