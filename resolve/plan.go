package resolve

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Values are those of a matrix cell, by axis. As JSON they are strings and objects.
type Values = config.Cell

// Planned is an image that has been looked up and not built.
type Planned struct {
	Result
	Depth   int      `json:"depth"` // how many parents lie below it: it can be built after all of lesser depth
	Values  Values   `json:"values,omitempty"`
	Parents []string `json:"parents,omitempty"`
	// Reason says why it is a miss.
	Reason string `json:"reason,omitempty"`
	// Platform is set by ByPlatform, on a miss.
	Platform string `json:"platform,omitempty"`
	// Changes is set by PlanSince, on the images that a change touches.
	Changes []string `json:"changes,omitempty"`
}

// PlanRequest says what PlanWith looks up.
type PlanRequest struct {
	Images []string
	// ByPlatform gives a miss once for each platform that is missing.
	ByPlatform bool
	// MaxAge counts as misses the images that Request.MaxAge would build again.
	MaxAge time.Duration
}

// Plan looks up the named images, or all, at once. It adds the missing parents of those that miss.
func (r *Resolver) Plan(ctx context.Context, names ...string) ([]Planned, error) {
	return r.PlanWith(ctx, PlanRequest{Images: names})
}

// PlanWith is Plan with options. If some images are broken, it returns the others beside the error.
func (r *Resolver) PlanWith(ctx context.Context, request PlanRequest) ([]Planned, error) {
	asked, broken := r.targets(ctx, request.Images...)
	wave, refresh, err := r.planRefresh(ctx, Request{Images: request.Images, MaxAge: request.MaxAge}, asked)
	if err != nil {
		return nil, err
	}
	if err := r.checkAliases(ctx, wave); err != nil {
		return nil, err
	}

	var plan []Planned
	seen := map[cache.Ref]bool{}
	for _, t := range wave {
		seen[t.Ref] = true
	}
	for first := true; len(wave) > 0; first = false {
		rows, err := r.lookUpAll(ctx, wave, request, refresh)
		if err != nil {
			return nil, err
		}
		var parents []target.Target
		for i, t := range wave {
			missed := rows[i][0].Status == Miss
			if first || missed {
				plan = append(plan, rows[i]...)
			}
			for _, parent := range t.Parents {
				if missed && !seen[parent.Ref] {
					seen[parent.Ref] = true
					parents = append(parents, parent)
				}
			}
		}
		wave = parents
	}
	return plan, broken
}

func (r *Resolver) planned(t target.Target, result Result) Planned {
	planned := Planned{Result: result, Depth: t.Depth, Values: r.project.Values(t)}
	for _, parent := range t.Parents {
		planned.Parents = append(planned.Parents, parent.ID())
	}
	return planned
}

// lookUpAll returns the rows of each target, which are at least one.
func (r *Resolver) lookUpAll(
	ctx context.Context, targets []target.Target, request PlanRequest, refresh flow.Refresh,
) ([][]Planned, error) {
	rows := make([][]Planned, len(targets))
	lookUps, ctx := errgroup.WithContext(ctx)
	lookUps.SetLimit(registry.Parallelism)
	for i, t := range targets {
		lookUps.Go(func() error {
			row, err := r.lookUp(ctx, t, refresh)
			rows[i] = []Planned{row}
			if err == nil && row.Status == Miss && request.ByPlatform && t.Platforms() != nil {
				rows[i], err = r.byPlatform(ctx, t, row, refresh)
			}
			return err
		})
	}
	err := lookUps.Wait()
	return rows, err
}

func (r *Resolver) lookUp(ctx context.Context, t target.Target, refresh flow.Refresh) (Planned, error) {
	found, _, err := flow.Stat(ctx, r.lookups(), t)
	row := r.planned(t, resultOf(t, Hit, found))
	switch {
	case refresh.Outdated[t.Ref] != "":
		row.Status = Miss
		row.Reason = "it is due for a refresh"
	case !errors.Is(err, cache.ErrNotFound):
		return row, err
	case r.online() || !r.misses().HasCopy(ctx, t):
		row.Status = Miss
		onOneLine := strings.NewReplacer(":\n  ", ": ", "\n  ", ", ", "\n", "; ")
		row.Reason = onOneLine.Replace(r.misses().Why(ctx, t))
	}
	return row, nil
}

// byPlatform returns a row for each platform that is missing. An image that only lacks its index keeps one, whose job
// joins the parts.
func (r *Resolver) byPlatform(
	ctx context.Context, t target.Target, row Planned, refresh flow.Refresh,
) ([]Planned, error) {
	var rows []Planned
	for _, platform := range t.Platforms() {
		row.Platform = platform
		part := t.Only(platform)
		_, _, err := flow.Stat(ctx, r.lookups(), part)
		if errors.Is(err, cache.ErrNotFound) || refresh.Outdated[part.Ref] != "" {
			rows = append(rows, row)
		} else if err != nil {
			return nil, err
		}
	}
	if rows == nil {
		return []Planned{row}, nil
	}
	return rows, nil
}

// PlanSince compares the named images, or all, with those of a revision, and asks no registry.
// An image whose reference is another there is a miss, and any other a hit.
func (r *Resolver) PlanSince(ctx context.Context, rev string, names ...string) ([]Planned, error) {
	images, err := r.targets(ctx, names...)
	if err != nil {
		return nil, err
	}
	then, closeIt, err := r.project.At(ctx, rev)
	if err != nil {
		return nil, err
	}
	defer closeIt()

	plan := make([]Planned, len(images))
	for i, image := range images {
		changes, err := changesSince(ctx, then, image)
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", rev, err)
		}
		plan[i] = r.planned(image, resultOf(image, Hit, flow.Found{}))
		if changes != nil {
			plan[i].Status = Miss
			plan[i].Changes = changes
		}
	}
	return plan, nil
}

func changesSince(ctx context.Context, then *project.Project, image target.Target) ([]string, error) {
	if !then.Exists() {
		return []string{"new"}, nil
	}
	old, err := then.Targets(ctx, image.ID())
	if errors.Is(err, project.ErrUnknownImage) {
		return []string{"new"}, nil
	}
	if err != nil || old[0].Ref.Tag == image.Ref.Tag {
		return nil, err
	}
	if changes := image.ChangesSince(old[0]); changes != nil {
		return changes, nil
	}
	return []string{"its tag changed"}, nil
}
