package prune

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
)

// inEngine returns the images that the index says imgkey put in the engine, and candidates for the engine's others.
func (p Pruner) inEngine(ctx context.Context, entries []index.Entry) (images []held, others []*candidate, err error) {
	docker, err := p.Engine(ctx)
	if errors.Is(err, engine.ErrAbsent) {
		p.warnOfAbsentEngine(entries, err)
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	listed, err := docker.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, image := range listed {
		var ownNames []string
		for _, entry := range entries {
			if entry.Place != index.Engine || entry.ImageID != image.ID || !hasRef(image.Refs, entry.Ref) {
				continue
			}
			own := p.hold(entry, image.Parts, func(ctx context.Context) error { return removeFromEngine(ctx, docker, entry) })
			if image.InUse {
				own.keep(usedByContainer)
			}
			images = append(images, own)
			ownNames = append(ownNames, namesOf(entry)...)
		}
		others = append(others, p.otherRefs(ctx, docker, image, ownNames)...)
	}
	return images, others, nil
}

const usedByContainer = "a container uses it"

// otherRefs returns a candidate for each reference that a run has left on an image, and one for all that are not
// imgkey's, since those hold on to its layers.
func (p Pruner) otherRefs(ctx context.Context, docker *engine.Engine, image engine.Listed, own []string) []*candidate {
	var candidates []*candidate
	foreign := len(image.Refs) == 0
	for _, ref := range image.Refs {
		if hasRef(own, ref) {
			continue
		}
		why := p.whyLeft(ctx, ref)
		if image.InUse || why == "" {
			foreign = true
			continue
		}
		candidates = append(candidates, &candidate{
			Item:   Item{Name: leavingName, Ref: ref, Place: string(index.Engine)},
			policy: retention.Item{Parts: image.Parts, Drop: why},
			remove: func(ctx context.Context) error { return docker.Remove(ctx, ref) },
		})
	}
	if foreign {
		c := &candidate{policy: retention.Item{Parts: image.Parts}}
		c.leaveAlone()
		candidates = append(candidates, c)
	}
	return candidates
}

func (p Pruner) warnOfAbsentEngine(entries []index.Entry, why error) {
	if slices.ContainsFunc(entries, func(entry index.Entry) bool { return entry.Place == index.Engine }) {
		p.Log.Warnf("the engine's images are left out until it is started: %v", why)
	}
}

// namesOf returns the references that imgkey has given an image in the engine.
func namesOf(entry index.Entry) []string {
	return slices.Concat(entry.LocalTags, []string{entry.Short, entry.Ref})
}

func hasRef(refs []string, ref string) bool {
	return slices.ContainsFunc(refs, func(other string) bool { return familiar(other) == familiar(ref) })
}

// familiar spells a reference as the engine lists it, which leaves out the default registry.
func familiar(ref string) string {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return ref
	}
	return reference.FamiliarString(named)
}

// whyLeft says why a run that is over has left a reference in the engine, or nothing if none did.
func (p Pruner) whyLeft(ctx context.Context, ref string) string {
	switch {
	case strings.HasPrefix(ref, cachedir.FailedRepo+"/"):
		return "it failed its test"
	case p.isAbandoned(ctx, ref):
		return leftBehind
	default:
		return ""
	}
}

// isAbandoned reports whether a reference is a temporary one of a run that is over.
func (p Pruner) isAbandoned(ctx context.Context, ref string) bool {
	parsed := cache.ParseRef(familiar(ref))
	areas := map[string]cachedir.Area{cachedir.BuildRepo: cachedir.Scratch, cachedir.StubRepo: cachedir.Mounts}
	area, temporary := areas[parsed.Repo]
	if !temporary {
		return engine.IsAbandonedRelay(ctx, ref)
	}
	cacheID, rest, _ := strings.Cut(parsed.Tag, "-")
	folder, _, _ := strings.Cut(rest, "-")
	return cacheID == p.Dir.ID() && !scratch.InUse(p.Dir.Path(area, folder))
}

func removeFromEngine(ctx context.Context, docker *engine.Engine, entry index.Entry) error {
	used, err := docker.UsedImages(ctx)
	if err != nil {
		return err
	}
	if used[entry.ImageID] {
		return errChanged
	}
	var errs []error
	for _, ref := range namesOf(entry) {
		if ref != "" && docker.ID(ctx, ref) == entry.ImageID {
			errs = append(errs, docker.Remove(ctx, ref))
		}
	}
	return errors.Join(errs...)
}
