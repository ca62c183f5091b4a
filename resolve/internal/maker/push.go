package maker

import (
	"context"
	"errors"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// tidyLimit keeps a registry that is down from holding up an exit.
const tidyLimit = 10 * time.Second

// offerPush returns where the builder may push by digest, which spares the layers the way through this machine.
// It is nil for what must be packed here, and where docker lacks our credentials, which the builder has from it.
func (j *job) offerPush(ctx context.Context, b target.Build, builder *build.BuildKit) (*build.Push, error) {
	if builder.InEngine || !j.BuilderPush || j.Packing.Recompresses() || j.Recipe.Attest != nil {
		return nil, nil
	}
	route := j.Registry.Route(ctx)
	if !route.DockerCredentials || route.Loopback && !builder.OnThisHost {
		return nil, nil
	}
	// BuildKit does not mount a base from every registry, but skips what it finds there.
	if root := j.Bases.InRegistry(ctx, j.BaseOf(b), platformOf(b)); root != nil {
		j.Registry.Mount(ctx, j.Ref.Repo, root.Blobs)
	}
	// The record makes the builder's manifest prune's to delete, should it have to stay.
	meta, err := j.Record(ctx, j.Target)
	owner := cache.Meta{Key: meta.Key, Variant: meta.Variant, Source: meta.Source, Project: meta.Project, Published: meta.Published}
	return &build.Push{Repo: j.Ref.Repo, Insecure: route.Insecure, Annotations: owner.Annotations()}, err
}

// pushed is the manifests that a builder has pushed. They would keep the blobs from ever being freed, so they go when
// the artifact is closed, by which time the published one holds the blobs.
type pushed struct {
	client    *registry.Client
	repo      cache.Ref
	manifests []*cache.Image
	log       *ui.Log
}

func (j *job) takePushed(ctx context.Context, digest v1.Hash) (artifact.Part, error) {
	image, err := j.Registry.Get(ctx, j.Ref.At(digest))
	if errors.Is(err, cache.ErrNotFound) {
		return nil, fault.Registry("the builder has pushed %s, and it is not there as seen from this machine: pass --no-builder-push", j.Ref.At(digest))
	} else if err != nil {
		return nil, err
	}
	if j.pushed == nil {
		j.pushed = &pushed{client: j.Registry, repo: j.Ref, log: j.Log}
		j.cleanup.Add(func() { j.pushed.drop(ctx) })
	}
	j.pushed.manifests = append(append(j.pushed.manifests, image), image.Children...)
	return artifact.Manifest{Image: image.Manifests()[0]}, nil
}

// drop leaves the manifests for prune where the credentials may push but not delete.
func (p *pushed) drop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	for _, manifest := range p.manifests {
		if err := p.client.Delete(ctx, p.repo.Repo, manifest.Digest()); err != nil {
			p.log.Debugf("leaving the builder's manifest for prune: %v", err)
			published.KeepInSight(ctx, p.client, p.repo, manifest.Raw, p.log)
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
	p := s.pushed
	if len(p.manifests) != 1 {
		return cache.Ref{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	only := p.manifests[0]
	p.manifests = nil
	published.KeepInSight(ctx, p.client, p.repo, only.Raw, p.log)
	return p.repo.At(only.Digest()), true
}
