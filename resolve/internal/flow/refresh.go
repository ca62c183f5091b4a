package flow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Refresh says which images are built again although they exist.
type Refresh struct {
	// Outdated holds, by a target's reference, the digest that no longer counts as a hit, or Any.
	Outdated map[cache.Ref]string
	// Since is when the run began. An outdated image is replaced only by what was built later.
	Since time.Time
	// Oldest is the earliest build of any other target of which a copy will do.
	Oldest time.Time
	Mode   Mode
}

// Any stands for every digest.
const Any = "any"

// Force outdates the targets that are asked for, and those of others that build on them. It returns both, the asked
// ones first.
func Force(asked, others []target.Target) ([]target.Target, map[cache.Ref]string) {
	all, outdated := slices.Clone(asked), map[cache.Ref]string{}
	for _, t := range asked {
		outdated[t.Ref] = Any
	}
	for _, t := range target.WithAncestors(others) {
		if outdated[t.Ref] == "" && slices.ContainsFunc(t.Parents, func(parent target.Target) bool { return outdated[parent.Ref] != "" }) {
			all, outdated[t.Ref] = append(all, t), Any
		}
	}
	return all, outdated
}

// ReplacedParent names a parent of the target that has been built again since the target was, or nothing.
func ReplacedParent(ctx context.Context, sources []Source, t target.Target) (string, error) {
	child, err := recordOf(ctx, sources, t)
	for _, parent := range t.Parents {
		if err != nil || child.Key == "" {
			break
		}
		var meta cache.Meta
		if meta, err = recordOf(ctx, sources, parent); err == nil && meta.Key != "" && OnReplaced(child, meta) {
			return parent.ID(), nil
		}
	}
	return "", err
}

// recordOf returns an empty record for an image that does not exist.
func recordOf(ctx context.Context, sources []Source, t target.Target) (cache.Meta, error) {
	image, err := Get(ctx, sources, t)
	if errors.Is(err, cache.ErrNotFound) {
		return cache.Meta{}, nil
	} else if err != nil {
		return cache.Meta{}, err
	}
	defer image.Close()
	return image.Meta(), nil
}

// OnReplaced reports whether a child was built on another build of its parent than this one. An image of the first
// release does not say, so there the times decide.
func OnReplaced(child, parent cache.Meta) bool {
	if built, recorded := child.Parents[parent.Key]; recorded {
		return !built.Equal(parent.BuildTime())
	}
	return child.BuildTime().Before(parent.BuildTime())
}
