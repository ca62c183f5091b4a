package resolve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

// startLazily returns nil if the image is to be pulled, having said why unless there is nothing to fetch.
func (r *Resolver) startLazily(ctx context.Context, t target.Target, request JobRequest) *lazy.Session {
	if !request.Lazy || r.registries() == nil {
		return nil
	}
	session, err := r.beginSession(ctx, t, request)
	if err != nil && ctx.Err() == nil {
		r.log.Warnf("%s: pulling it whole, because %v", t.ID(), err)
	}
	return session
}

func (r *Resolver) beginSession(ctx context.Context, t target.Target, request JobRequest) (*lazy.Session, error) {
	docker, err := r.machine.Connect(ctx)
	if err != nil {
		return nil, nil //nolint:nilerr // The pull has more to say of it.
	}
	found, err := flow.Get(ctx, r.registries(), t)
	if err != nil {
		return nil, nil //nolint:nilerr // So too.
	}
	defer found.Close()
	image, err := found.Open(ctx)
	if err != nil {
		return nil, err
	}
	manifest, err := place.Choose(image, r.machine.Platform)
	if err != nil || (place.Engine{Machine: r.machine}).Has(ctx, t, image, manifest) {
		return nil, err
	}
	if flag := container.Outlasting(slices.Concat(t.Run.Flags, request.Flags)); flag != "" {
		return nil, fmt.Errorf("docker's %s does not go with a lazy start", flag)
	}
	repos := r.registryNames().Repos(t.Name)
	return lazy.Start{
		Manifest: manifest, Engine: docker, Dir: r.machine.Dir, Share: !request.NoPush && !request.Build && r.online(), Patience: 3 * r.timeout,
		About: lazy.About{Ref: t.Ref.String(), Digest: image.Digest().String(), Meta: image.Meta(), Owner: r.project.LocalOwner(ctx)},
		Profiles: lazy.Profiles{
			Registry: r.registry, Repos: repos, Command: request.Command, Log: r.log,
			Series: fmt.Sprint(t.Variant, " ", manifest.Platform),
			Owner: func() cache.Meta {
				meta := r.project.Origin(ctx).Meta()
				meta.Variant = t.Variant
				meta.Published = time.Now()
				return meta
			},
		},
	}.Begin(ctx)
}

func (r *Resolver) endLazily(ctx context.Context, t target.Target, session *lazy.Session) error {
	fetched, err := session.End(ctx)
	if err != nil {
		return fmt.Errorf("the job was stopped, because a file of %s could not be fetched: %w", t.ID(), err)
	}
	r.log.Infof("%s: the job ran on a lazy image, and fetched %s", t.ID(), ui.Size(fetched))
	return nil
}
