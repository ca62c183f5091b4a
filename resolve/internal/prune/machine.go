package prune

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/scratch"
)

// held is one of imgkey's images on this machine.
type held struct {
	*candidate
	entry index.Entry
}

func (p Pruner) surveyMachine(ctx context.Context, n *needs) (*Plan, error) {
	entries := p.Index.All()
	stored, err := p.inStore(ctx, entries)
	if err != nil {
		return nil, err
	}
	inEngine, others, err := p.inEngine(ctx, entries)
	if err != nil {
		return nil, err
	}
	images := slices.Concat(stored, inEngine, p.inLazy(ctx))

	ours := p.localOwnership(ctx)
	for _, image := range images {
		if ours(image) || image.entry.Meta.Source == "" {
			n.noteStored(image.Name, cache.ParseRef(image.Ref).Tag)
		}
	}
	if err := n.compute(ctx); err != nil {
		return nil, err
	}

	plan := &Plan{finish: p.tidyUp}
	if len(p.Images) == 0 {
		// These go first, since deleting them takes no room, and on a full disk deleting an image does.
		plan.candidates = p.files(ctx)
	}
	plan.candidates = append(plan.candidates, others...)
	for _, image := range images {
		tag := cache.ParseRef(image.Ref).Tag
		why := n.keeps(nameIn(image.Name), []string{tag}, image.entry.Meta, commitOf(image.entry))
		image.Needed = why == neededHere
		image.policy.LimitsOnly = !ours(image)
		if image.entry.Place == lazyPlace {
			// What was fetched of a needed image is only a cache, so it gives way to a limit.
			image.policy.LimitsOnly = image.policy.LimitsOnly || why != ""
		} else {
			image.policy.Keep = cmp.Or(why, image.policy.Keep)
		}
		if scratch.IsLocked(p.lockOf(image.entry)) {
			image.keep("being built, published or pulled")
		}
		if !p.inScope(image.Name) {
			image.leaveAlone()
		}
		plan.candidates = append(plan.candidates, image.candidate)
	}
	return plan, nil
}

// commitOf returns the commit that an image stands for. One that was built on someone's edits stands for none, unless
// it was published.
func commitOf(entry index.Entry) string {
	published := entry.Place != index.Store && entry.Digest != ""
	if published || entry.Meta.MayBeInherited() {
		return entry.Meta.Revision
	}
	return ""
}

// localOwnership returns the test of whether an image on this machine is the project's.
func (p Pruner) localOwnership(ctx context.Context) func(held) bool {
	ownership := p.ownership(ctx)
	described := describes(p.Project)
	return func(image held) bool {
		meta := image.entry.Meta
		if meta.Source == "" && image.entry.Owner == p.Project.LocalOwner(ctx) {
			meta.Home = ownership.Origin.Home // Outside git, the index tells whose it is.
		}
		return described && ownership.Covers(nameIn(image.Name), meta)
	}
}

// nameOf returns NAME or NAME:VARIANT. A name may have slashes, which only the project's registry tells from its own.
func (p Pruner) nameOf(ref cache.Ref, variant string) string {
	name, ok := strings.CutPrefix(ref.Repo, p.Project.Repo(""))
	if !ok {
		name = path.Base(ref.Repo)
	}
	return idOf(name, variant)
}

// lockOf returns the lock that whoever works on an image holds.
func (p Pruner) lockOf(entry index.Entry) string {
	if tag := cache.ParseTag(cache.ParseRef(entry.Ref).Tag); tag.Kind == cache.PartTag {
		return p.Dir.KeyLock(hashing.Key("sha256:" + tag.ID))
	}
	return p.Dir.KeyLock(entry.Meta.Key)
}

// hold describes an image. Its remover runs under the key's lock, and only if the image is still unused.
func (p Pruner) hold(entry index.Entry, parts map[string]int64, remove func(context.Context) error) held {
	ref := cache.ParseRef(entry.Ref)
	c := &candidate{
		Item: Item{
			Name:     p.nameOf(ref, entry.Meta.Variant),
			Key:      entry.Meta.Key,
			Ref:      entry.Ref,
			Digest:   cmp.Or(entry.Digest, entry.ImageID),
			Place:    string(entry.Place),
			Created:  entry.Meta.Published,
			LastUsed: entry.Used,
		},
		policy: retention.Item{Time: entry.Used, Parts: parts},
	}
	if cache.ParseTag(ref.Tag).Kind != cache.PartTag {
		c.policy.Series = string(entry.Place) + " " + ref.Repo + " " + c.Name
	}
	c.remove = func(ctx context.Context) error {
		unlock, free := scratch.TryLock(p.lockOf(entry))
		defer unlock()
		if !free || p.usedSince(entry) {
			return errChanged
		}
		if err := remove(ctx); err != nil {
			return err
		}
		p.Index.Forget(entry)
		return nil
	}
	return held{candidate: c, entry: entry}
}

func (p Pruner) usedSince(entry index.Entry) bool {
	return slices.ContainsFunc(p.Index.Find(entry.Meta.Key), func(now index.Entry) bool {
		return now.Place == entry.Place && now.Ref == entry.Ref && now.Used.After(entry.Used)
	})
}

func (p Pruner) inStore(ctx context.Context, entries []index.Entry) ([]held, error) {
	refs, err := p.Store.List()
	if err != nil {
		return nil, err
	}
	var images []held
	for _, ref := range refs {
		image, err := p.Store.Get(ctx, ref)
		if errors.Is(err, cache.ErrNotFound) {
			continue // The store has said why.
		}
		if err != nil {
			return nil, err
		}
		entry := index.Entry{
			Place:  index.Store,
			Ref:    ref.String(),
			Digest: image.Digest().String(),
			Used:   image.Meta().Published,
			Meta:   image.Meta(),
		}
		for _, known := range entries {
			if known.Place == entry.Place && known.Ref == entry.Ref {
				entry.Used = known.Used
				entry.Owner = known.Owner
			}
		}
		untag := func(ctx context.Context) error { return p.Store.Untag(ctx, ref) }
		images = append(images, p.hold(entry, sizesOf(image), untag))
	}
	return images, nil
}

func sizesOf(image *cache.Image) map[string]int64 {
	sizes := map[string]int64{image.Digest().String(): int64(len(image.Raw))}
	for _, child := range image.Children {
		sizes[child.Digest().String()] = int64(len(child.Raw))
	}
	for _, blob := range image.Blobs() {
		sizes[blob.Digest.String()] = blob.Size
	}
	return sizes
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

// registryEntryLife bounds the index. Its entry for a registry only spares a build or a request.
const registryEntryLife = 30 * 24 * time.Hour

// isGone is false when it cannot be told.
func (p Pruner) isGone(ctx context.Context, entry index.Entry) bool {
	switch entry.Place {
	case index.Store:
		refs, err := p.Store.List()
		return err == nil && !slices.Contains(refs, cache.ParseRef(entry.Ref))
	case index.Engine, index.Stub:
		docker, err := p.Engine(ctx)
		if err != nil {
			return false
		}
		_, err = docker.Inspect(ctx, entry.ImageID)
		return errors.Is(err, cache.ErrNotFound)
	default:
		return p.Now.Sub(entry.Used) > registryEntryLife
	}
}
