package resolve

import (
	"context"
	"time"

	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// planRefresh returns the targets that were asked for, then the children that must follow them, and which of all
// those are built again.
func (r *Resolver) planRefresh(ctx context.Context, request Request, lookups []flow.Place, asked []target.Target) (_ []target.Target, _ flow.Refresh, err error) {
	if !request.Force && request.MaxAge == 0 {
		return asked, flow.Refresh{}, nil
	}
	var children []target.Target
	if len(request.Images) > 0 {
		if children, err = r.children(ctx); err != nil {
			return nil, flow.Refresh{}, err
		}
		children, _ = r.onlyPlatform(request.OnlyPlatform, children) // There may be none of that platform.
	}
	refresh := flow.Refresh{Since: time.Now(), Mode: flow.Replace}
	if request.Force {
		if asked, refresh.Outdated = flow.Force(asked, children); request.KeepPublished && r.online() && !request.NoPush {
			refresh.Mode = flow.KeepFirst
		}
		return asked, refresh, nil
	}
	refresh.Oldest = request.oldest()
	asked, refresh.Outdated, err = flow.Ageing{Lookups: lookups, Oldest: refresh.Oldest, Restored: r.restored}.Outdate(ctx, asked, children)
	return asked, refresh, err
}

// oldest returns the earliest build that will do, which may be any.
func (request Request) oldest() time.Time {
	if request.MaxAge == 0 {
		return time.Time{}
	}
	return time.Now().Add(-request.MaxAge)
}

// children returns the images that may build on others.
func (r *Resolver) children(ctx context.Context) ([]target.Target, error) {
	if !r.project.Configured() {
		return nil, nil
	}
	children, err := r.project.Children(ctx)
	if err != nil && children != nil {
		r.log.Warnf("some images have no key, and stay as they are: %v", err)
		return children, nil
	}
	return children, err
}

// restored returns when a rollback put an image back, if one did.
func (r *Resolver) restored(ctx context.Context, image artifact.Artifact) (time.Time, error) {
	address, inRegistry := artifact.Address(image)
	if !inRegistry {
		return time.Time{}, nil
	}
	n, err := published.Read(ctx, r.registry, address)
	return n.Restored, err
}

// ParseAge reads an age such as 36h, 14d or 8w, or 0 for no text. name is the setting's, for the error.
func ParseAge(name, text string) (time.Duration, error) { return config.Text{Value: text}.Age(name) }
