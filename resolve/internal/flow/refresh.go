package flow

import (
	"context"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Refresh says which images are built again although they exist.
type Refresh struct {
	Outdated Outdated
	// Since is when the run began. An outdated image is replaced only by what was built later.
	Since time.Time
	// Oldest is the earliest build of any other target of which a copy will do.
	Oldest time.Time
	Mode   Mode
}

// Outdated holds, by a target's reference, the digest that no longer counts as a hit, or Any.
type Outdated map[cache.Ref]string

// Any stands for every digest.
const Any = "any"

func (r Refresh) outdates(t target.Target) bool { return r.Outdated[t.Ref] != "" }

func (r Refresh) modeFor(t target.Target) Mode {
	if r.outdates(t) {
		return r.Mode
	}
	return KeepFirst
}

func (r Refresh) oldestCopy(t target.Target) time.Time {
	if r.outdates(t) {
		return r.Since
	}
	return r.Oldest
}

// Force outdates the targets that are asked for, and those of others that build on them. It returns both, the asked
// ones first.
func Force(asked, others []target.Target) ([]target.Target, Outdated) {
	outdated := Outdated{}
	outdate := func(t target.Target) {
		outdated[t.Ref] = Any
		for _, part := range t.Parts() {
			outdated[part.Ref] = Any
		}
	}
	isOutdated := func(t target.Target) bool { return outdated[t.Ref] != "" }

	all := slices.Clone(asked)
	for _, t := range asked {
		outdate(t)
	}
	for _, t := range target.WithAncestors(others) {
		if !isOutdated(t) && slices.ContainsFunc(t.Parents, isOutdated) {
			outdate(t)
			all = append(all, t)
		}
	}
	return all, outdated
}

// ReplacedParent names a parent of which the target's image is on another build than the sources have, or nothing.
func ReplacedParent[S Source](ctx context.Context, sources []S, t target.Target) (string, error) {
	child, err := lineageIn(ctx, sources, t)
	if err != nil || child == nil {
		return "", err
	}
	for _, parent := range t.Parents {
		current, err := lineageIn(ctx, sources, parent)
		if err != nil {
			return "", err
		}
		if current != nil && child.OnOtherBuild(current) {
			return parent.ID(), nil
		}
	}
	return "", nil
}
