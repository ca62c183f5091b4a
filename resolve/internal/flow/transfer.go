package flow

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Stat asks the look-ups in order, and returns the first that has the target's image.
func Stat(ctx context.Context, lookups []Lookup, t target.Target) (Found, Lookup, error) {
	var asked Lookup
	found, err := target.First(lookups, func(lookup Lookup) (Found, error) {
		asked = lookup
		return lookup.Stat(ctx, t)
	})
	return found, asked, err
}

// Get asks the sources in order, and returns the first image that one has for the target.
func Get[S Source](ctx context.Context, sources []S, t target.Target) (artifact.Artifact, error) {
	return target.First(sources, func(source S) (artifact.Artifact, error) { return source.Get(ctx, t) })
}

// Transfer copies the image that a target's reference names. It returns the target that the image stands for, which
// has the image's own key and not that of the checkout that asked.
func Transfer[S Source](ctx context.Context, from []S, to Place, t target.Target) (target.Target, Found, error) {
	image, err := Get(ctx, from, t)
	if err != nil {
		return t, Found{}, err
	}
	defer image.Close()
	t = t.Holding(image.Meta().Key)
	found, err := to.Put(ctx, t, image, KeepFirst)
	return t, found, err
}

// lineageIn returns nil for an image that does not exist, or records nothing.
func lineageIn[S Source](ctx context.Context, sources []S, t target.Target) (artifact.Lineage, error) {
	image, err := Get(ctx, sources, t)
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if image.Meta().Key == "" {
		return nil, nil
	}
	return artifact.LineageOf(image), nil
}
