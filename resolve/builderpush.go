package resolve

import (
	"context"
	"errors"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// tidyLimit keeps a registry that is down from holding up an exit.
const tidyLimit = 10 * time.Second

// builderPush returns where the builder may push by digest, which spares the layers the way through this machine.
// It is nil for a delta, which is cut here, and where docker lacks our credentials, which the builder has from it.
func (x *run) builderPush(ctx context.Context, image *project.Image, builder *build.BuildKit) *build.Push {
	if builder.InEngine || !x.mayPush() || x.NoBuilderPush || image.Delta {
		return nil
	}
	route := x.site.Registry.Route(ctx)
	if !route.DockerCredentials || route.Loopback && !builder.OnThisHost {
		return nil
	}
	// These make the builder's manifest prune's to delete, should it have to stay.
	owner := cache.Meta{Key: image.Key, Variant: image.Variant, Source: x.project.Origin(ctx).Repository, Published: time.Now()}
	return &build.Push{Repo: image.Ref.Repo, Insecure: route.Insecure, Annotations: owner.Annotations()}
}

// takePushed adds the image that the builder has pushed. Its manifest goes when made is cleaned up, by which
// time ours holds the blobs.
func (x *run) takePushed(ctx context.Context, image *project.Image, m *made, digest v1.Hash) error {
	pushed, err := x.site.Registry.Get(ctx, image.Ref.At(digest))
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Registry("the builder has pushed %s, and it is not there as seen from this machine: pass --no-builder-push", image.Ref.At(digest))
	} else if err != nil {
		return err
	}
	if m.pushedByBuilder == nil {
		m.cleanUps = append(m.cleanUps, func() { x.dropPushed(ctx, image.Ref, m) })
	}
	m.pushedByBuilder = append(append(m.pushedByBuilder, pushed), pushed.Children...)
	return m.add(ctx, pushed.Manifests()[0])
}

// dropPushed deletes the builder's manifests, which would keep the blobs from ever being freed. Credentials that
// may push often may not delete, and then they are left for prune.
func (x *run) dropPushed(ctx context.Context, ref cache.Ref, m *made) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	for _, manifest := range m.pushedByBuilder {
		if err := x.site.Registry.Delete(ctx, ref.Repo, manifest.Digest()); err != nil {
			x.log.Debugf("leaving the builder's manifest for prune: %v", err)
			x.keepInSight(ctx, ref, manifest.Raw)
		}
	}
}

// keepPushed leaves the builder's only manifest where the next run will find it, after a publish that failed.
func (x *run) keepPushed(ctx context.Context, image *project.Image, m *made) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	pushed := m.pushedByBuilder[0]
	m.pushedByBuilder = nil
	x.site.Index.Record(index.Entry{
		Place: index.Registry, Ref: image.Ref.At(pushed.Digest()).String(), Digest: pushed.Digest().String(), Used: time.Now(), Meta: pushed.Meta(),
	})
	x.keepInSight(ctx, image.Ref, pushed.Raw)
}
