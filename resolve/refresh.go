package resolve

import (
	"context"
	"time"

	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/target"
)

// planRefresh returns the targets that were asked for, then the children that must follow them, and which of all
// those are built again.
func (r *Resolver) planRefresh(ctx context.Context, request Request, asked []target.Target) ([]target.Target, flow.Refresh, error) {
	if !request.Force {
		return asked, flow.Refresh{}, nil
	}
	var children []target.Target
	if len(request.Images) > 0 && r.project.Configured() {
		var err error
		if children, err = r.project.Children(ctx); err != nil && children == nil {
			return nil, flow.Refresh{}, err
		} else if err != nil {
			r.log.Warnf("some images cannot be told to be children or not, and stay as they are: %v", err)
		}
		children, _ = r.onlyPlatform(request.OnlyPlatform, children) // There may be none of that platform.
	}
	targets, outdated := flow.Force(asked, children)
	refresh := flow.Refresh{Outdated: outdated, Since: time.Now(), Mode: flow.Replace}
	if request.KeepPublished && r.online() && !request.NoPush {
		refresh.Mode = flow.KeepFirst
	}
	return targets, refresh, nil
}
