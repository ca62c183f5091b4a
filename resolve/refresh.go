package resolve

import (
	"context"
	"errors"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

func (request Request) refreshes() bool { return request.Force || request.MaxAge != 0 }

// planRefresh returns the targets that were asked for, then the children that must follow them, and which of all
// those are built again.
func (r *Resolver) planRefresh(
	ctx context.Context, request Request, asked []target.Target,
) (all []target.Target, refresh flow.Refresh, err error) {
	if !request.refreshes() {
		return asked, flow.Refresh{}, nil
	}
	var children []target.Target
	if len(request.Images) > 0 {
		children, err = r.children(ctx)
		if err != nil && children == nil {
			return nil, flow.Refresh{}, err
		}
		if err != nil {
			r.log.Warnf("some images have no key, and stay as they are: %v", err)
		}
		children, _ = onlyPlatform(request.OnlyPlatform, children) // There may be none of that platform.
	}

	refresh = flow.Refresh{Since: time.Now(), Mode: flow.Replace}
	if request.Force {
		if request.KeepPublished && r.publishes(request) {
			refresh.Mode = flow.KeepFirst
		}
		all, refresh.Outdated = flow.Force(asked, children)
		return all, refresh, nil
	}
	refresh.Oldest = time.Now().Add(-request.MaxAge)
	ageing := flow.Ageing{Lookups: r.lookups(), Oldest: refresh.Oldest, Restored: r.restored}
	all, refresh.Outdated, err = ageing.Outdate(ctx, asked, children)
	return all, refresh, err
}

// children returns the images that may build on others. If some are broken, it returns the others beside the error.
func (r *Resolver) children(ctx context.Context) ([]target.Target, error) {
	if !r.project.Configured() {
		return nil, nil
	}
	return r.project.Children(ctx)
}

// restored returns when a rollback put back the image under a reference, if one did.
func (r *Resolver) restored(ctx context.Context, ref cache.Ref) (time.Time, error) {
	digest, err := r.registry.Head(ctx, ref)
	if errors.Is(err, cache.ErrNotFound) {
		return time.Time{}, nil // It is a part that has not been joined.
	}
	if err != nil {
		return time.Time{}, err
	}
	history, err := r.repo(ref.Repo).History(ctx, digest)
	return history.Restored, err
}

// ParseSize reads a size such as 500MB or 1.5GiB, or 0 for no text. name is the setting's, for the error.
func ParseSize(name, text string) (int64, error) { return config.Text{Value: text}.Size(name) }

// ParseAge reads an age such as 36h, 14d or 8w, or 0 for no text. name is the setting's, for the error.
func ParseAge(name, text string) (time.Duration, error) { return config.Text{Value: text}.Age(name) }
