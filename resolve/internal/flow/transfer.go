package flow

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Stat asks the places in order, and returns the first that has the target's image.
func Stat(ctx context.Context, places []Place, t target.Target) (Found, Place, error) {
	for _, place := range places {
		if found, err := place.Stat(ctx, t); !errors.Is(err, cache.ErrNotFound) {
			return found, place, err
		}
	}
	return Found{}, nil, cache.ErrNotFound
}

// Get asks the sources in order, and returns the first image that one has for the target.
func Get(ctx context.Context, sources []Source, t target.Target) (artifact.Artifact, error) {
	for _, source := range sources {
		if image, err := source.Get(ctx, t); !errors.Is(err, cache.ErrNotFound) {
			return image, err
		}
	}
	return nil, cache.ErrNotFound
}

// Transfer copies the image that a target's reference names. It returns the target that the image stands for, which
// has the image's own key and not that of the checkout that asked.
func Transfer(ctx context.Context, from []Source, to Place, t target.Target) (target.Target, Found, error) {
	image, err := Get(ctx, from, t)
	if err != nil {
		return t, Found{}, err
	}
	defer image.Close()
	t = t.Holding(image.Meta().Key)
	found, err := to.Put(ctx, t, image, KeepFirst)
	return t, found, err
}
