package prune

import (
	"cmp"
	"context"
	"errors"
	"path"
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

// held is one of imgkey's images on this machine.
type held struct {
	*candidate
	entry index.Entry
}

func (p Pruner) surveyMachine(ctx context.Context, n *needs) (*Plan, error) {
	entries := p.Index.All()
	images, err := p.inStore(ctx, entries)
	if err != nil {
		return nil, err
	}
	inEngine, others, err := p.inEngine(ctx, entries)
	if err != nil {
		return nil, err
	}
	images = slices.Concat(images, inEngine, p.inLazy())

	title, described := p.title(ctx), describes(p.Project)
	ours := func(image held) bool {
		name, _, _ := strings.Cut(image.Name, ":")
		// Projects outside git record the same, so only the index tells them apart.
		return described && title.Covers(name, image.entry.Meta) &&
			(image.entry.Meta.Source != "" || image.entry.Owner == "" || image.entry.Owner == p.Project.LocalOwner(ctx))
	}
	var stored []string
	for _, image := range images {
		if ours(image) || image.entry.Meta.Source == "" {
			stored, n.trees = append(stored, image.Name), n.trees || isTreeTag(cache.ParseRef(image.Ref).Tag)
		}
	}
	if err := n.compute(ctx, stored); err != nil {
		return nil, err
	}
	plan := &Plan{candidates: others, finish: p.tidyUp}
	for _, image := range images {
		ref, policy := cache.ParseRef(image.Ref), &image.policy
		name, _, _ := strings.Cut(image.Name, ":")
		why := n.keeps(name, []string{ref.Tag}, image.entry.Meta)
		image.Needed, policy.Keep, policy.LimitsOnly = why == neededHere, cmp.Or(why, policy.Keep), !ours(image)
		if unlock, free := scratch.TryLock(p.Dir.KeyLock(image.Key)); free {
			unlock()
		} else {
			policy.Keep = cmp.Or(policy.Keep, "being built, published or pulled")
		}
		if !p.inScope(image.Name) {
			image.hidden, policy.Foreign = true, true
		}
		plan.candidates = append(plan.candidates, image.candidate)
	}
	if len(p.Images) == 0 {
		// First, since deleting them takes no room, and on a full disk deleting an image does.
		plan.candidates = append(p.files(ctx), plan.candidates...)
	}
	return plan, nil
}

// nameOf returns NAME or NAME:VARIANT. A name may have slashes, which only the project's registry tells from its own.
func (p Pruner) nameOf(ref cache.Ref, meta cache.Meta) string {
	name, ok := strings.CutPrefix(ref.Repo, p.Project.Repo(""))
	if !ok {
		name = path.Base(ref.Repo)
	}
	return strings.TrimSuffix(name+":"+meta.Variant, ":")
}

// hold describes an image. Its remover runs under the key's lock, and only if the image is still unused.
func (p Pruner) hold(entry index.Entry, parts map[string]int64, remove func(context.Context) error) held {
	ref := cache.ParseRef(entry.Ref)
	name := p.nameOf(ref, entry.Meta)
	return held{entry: entry, candidate: &candidate{
		Item: Item{
			Name: name, Key: entry.Meta.Key, Ref: entry.Ref, Digest: cmp.Or(entry.Digest, entry.ImageID),
			Place: string(entry.Place), Created: entry.Meta.Published, LastUsed: entry.Used,
		},
		policy: retention.Item{Series: string(entry.Place) + " " + ref.Repo + " " + name, Time: entry.Used, Parts: parts},
		remove: func(ctx context.Context) error {
			unlock, free := scratch.TryLock(p.Dir.KeyLock(entry.Meta.Key))
			defer unlock()
			if !free || slices.ContainsFunc(p.Index.Find(entry.Meta.Key), func(now index.Entry) bool {
				return now.Place == entry.Place && now.Ref == entry.Ref && now.Used.After(entry.Used)
			}) {
				return errChanged
			}
			if err := remove(ctx); err != nil {
				return err
			}
			p.Index.Forget(entry)
			return nil
		},
	}}
}

func (p Pruner) inStore(ctx context.Context, entries []index.Entry) (images []held, err error) {
	refs, err := p.Store.List()
	for _, ref := range refs {
		image, err := p.Store.Get(ctx, ref)
		if errors.Is(err, cache.ErrNotFound) {
			continue // The store has said why.
		} else if err != nil {
			return nil, err
		}
		entry := index.Entry{Place: index.Store, Ref: ref.String(), Digest: image.Digest().String(), Used: image.Meta().Published, Meta: image.Meta()}
		if i := slices.IndexFunc(entries, func(e index.Entry) bool { return e.Place == entry.Place && e.Ref == entry.Ref }); i >= 0 {
			entry.Used, entry.Owner = entries[i].Used, entries[i].Owner
		}
		parts := map[string]int64{}
		for _, manifest := range append(image.Manifests(), image) {
			parts[manifest.Digest().String()] = int64(len(manifest.Raw))
		}
		for _, blob := range image.Blobs() {
			parts[blob.Digest.String()] = blob.Size
		}
		images = append(images, p.hold(entry, parts, func(ctx context.Context) error { return p.Store.Untag(ctx, ref) }))
	}
	return images, err
}

// inEngine returns the images that the index says imgkey put in the engine, and candidates for the engine's others.
func (p Pruner) inEngine(ctx context.Context, entries []index.Entry) (images []held, others []*candidate, err error) {
	docker, err := p.Engine(ctx)
	if errors.Is(err, engine.ErrAbsent) {
		p.missEngine(entries, err)
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	listed, err := docker.List(ctx)
	for _, image := range listed {
		foreign := slices.Clone(image.Refs)
		for _, entry := range entries {
			if entry.Place != index.Engine || entry.ImageID != image.ID || !slices.ContainsFunc(image.Refs, func(ref string) bool { return familiar(ref) == familiar(entry.Ref) }) {
				continue
			}
			foreign = slices.DeleteFunc(foreign, func(ref string) bool {
				return slices.ContainsFunc(namesOf(entry), func(own string) bool { return familiar(own) == familiar(ref) })
			})
			own := p.hold(entry, image.Parts, func(ctx context.Context) error { return removeFromEngine(ctx, docker, entry) })
			if images = append(images, own); image.InUse {
				own.policy.Keep = "a container uses it"
			}
		}
		foreign = slices.DeleteFunc(foreign, func(ref string) bool {
			why := p.whyLeft(ctx, ref)
			left := !image.InUse && why != ""
			if left {
				others = append(others, &candidate{
					Item:   Item{Name: leavingName, Ref: ref, Place: string(index.Engine)},
					policy: retention.Item{Parts: image.Parts, Drop: why},
					remove: func(ctx context.Context) error { return docker.Remove(ctx, ref) },
				})
			}
			return left
		})
		if len(foreign) > 0 || len(image.Refs) == 0 {
			others = append(others, &candidate{hidden: true, policy: retention.Item{Parts: image.Parts, Foreign: true}})
		}
	}
	return images, others, err
}

// missEngine says that the engine's images are left out, if there are any.
func (p Pruner) missEngine(entries []index.Entry, why error) {
	if slices.ContainsFunc(entries, func(entry index.Entry) bool { return entry.Place == index.Engine }) {
		p.Log.Warnf("the engine's images are left out until it is started: %v", why)
	}
}

// namesOf returns the references that imgkey has given an image in the engine.
func namesOf(entry index.Entry) []string {
	return slices.Concat(entry.LocalTags, []string{entry.Short, entry.Ref})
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
	}
	return ""
}

// isAbandoned reports whether a reference is a temporary one of a run that is over.
func (p Pruner) isAbandoned(ctx context.Context, ref string) bool {
	parsed := cache.ParseRef(familiar(ref))
	if area, temporary := map[string]cachedir.Area{cachedir.BuildRepo: cachedir.Scratch, cachedir.StubRepo: cachedir.Mounts}[parsed.Repo]; temporary {
		cacheID, rest, _ := strings.Cut(parsed.Tag, "-")
		id, _, _ := strings.Cut(rest, "-")
		return cacheID == p.Dir.ID() && !scratch.InUse(p.Dir.Path(area, id))
	}
	return engine.IsAbandonedRelay(ctx, ref)
}

func removeFromEngine(ctx context.Context, docker *engine.Engine, entry index.Entry) error {
	used, err := docker.UsedImages(ctx)
	if err != nil {
		return err
	}
	if used[entry.ImageID] {
		return errChanged
	}
	for _, ref := range namesOf(entry) {
		if ref != "" && docker.ID(ctx, ref) == entry.ImageID {
			err = errors.Join(err, docker.Remove(ctx, ref))
		}
	}
	return err
}

// tidyUp frees the blobs of what was untagged, forgets what is gone, and shrinks the index.
func (p Pruner) tidyUp(ctx context.Context) error {
	if err := p.Store.Sweep(ctx, p.Now); err != nil {
		return err
	}
	for _, entry := range p.Index.All() {
		if p.isGone(ctx, entry) {
			p.Index.Forget(entry)
		}
	}
	p.Index.Compact()
	return nil
}

// isGone is false when it cannot be told. An entry for a registry only spares a twin's build, and expires.
func (p Pruner) isGone(ctx context.Context, entry index.Entry) bool {
	switch entry.Place {
	case index.Store:
		refs, err := p.Store.List()
		return err == nil && !slices.Contains(refs, cache.ParseRef(entry.Ref))
	case index.Engine:
		docker, err := p.Engine(ctx)
		if err != nil {
			return false
		}
		_, err = docker.Inspect(ctx, entry.ImageID)
		return errors.Is(err, cache.ErrNotFound)
	default:
		return p.Now.Sub(entry.Used) > 30*leaseLife
	}
}
