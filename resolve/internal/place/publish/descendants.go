package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// restoredImage is an image that a rollback has given its tag back.
type restoredImage struct {
	lineage artifact.Lineage
	// An undone build had the tag between these two.
	replacedAt, restoredAt time.Time
}

func (p Publisher) describeRestored(ctx context.Context, ref cache.Ref, image *cache.Image) (restoredImage, error) {
	history, err := p.repo(ref.Repo).History(ctx, image.Digest())
	return restoredImage{lineage: lineageOf(image), replacedAt: history.ReplacedAt, restoredAt: history.Restored}, err
}

// undid reports whether the rollback has undone what a child was built on. Where the child does not record that, as
// in earlier releases, the times decide, provided that it is known to be a child.
func (r restoredImage) undid(child artifact.Lineage, knownChild bool) bool {
	if child.Records(r.lineage) {
		return child.OnLaterBuild(r.lineage)
	}
	built := child[0].BuildTime()
	return knownChild && !r.replacedAt.IsZero() && built.After(r.replacedAt) && built.Before(r.restoredAt)
}

// descendants rolls back what was built on an image.
type descendants struct {
	Publisher
	restored map[cache.Ref]restoredImage
	// withdrawn holds the images that have lost their tags. What is built on them goes too.
	withdrawn []artifact.Lineage
}

// rollBack covers the targets that build on the restored root, and then the images that other commits have published
// in the same repositories.
func (d *descendants) rollBack(
	ctx context.Context, root target.Target, targets []target.Target,
) ([]Restoration, error) {
	// Later keys of the root's own name may have reused its steps.
	if err := d.rollBackRepo(ctx, root); err != nil {
		return nil, err
	}
	var restorations []Restoration
	var repos []target.Target
	descends := map[cache.Ref]bool{}
	for _, t := range target.WithAncestors(targets) {
		descends[t.Ref] = slices.ContainsFunc(t.Parents, func(parent target.Target) bool {
			_, restored := d.restored[parent.Ref]
			return restored || descends[parent.Ref]
		})
		if !descends[t.Ref] {
			continue
		}
		found, err := d.rollBackImage(ctx, t)
		if err == nil {
			restorations = append(restorations, Restoration{Target: t, Found: found})
		} else if !errors.Is(err, cache.ErrNotFound) {
			return restorations, err
		}
		if !slices.ContainsFunc(repos, func(other target.Target) bool { return other.Ref.Repo == t.Ref.Repo }) {
			repos = append(repos, t)
		}
	}
	for _, t := range repos {
		if err := d.rollBackRepo(ctx, t); err != nil {
			return restorations, err
		}
	}
	return restorations, nil
}

// isUndone reports whether an image is built on an undone build, or has reused steps of one.
func (d *descendants) isUndone(ctx context.Context, image *cache.Image, t target.Target) bool {
	for _, manifest := range image.Manifests() {
		if meta := manifest.Meta(); !meta.Refreshed.IsZero() && !meta.OldestStep.IsZero() {
			if undone, _ := d.repo(t.Ref.Repo).IsUndone(ctx, meta); undone { // The next request meets any error too.
				return true
			}
		}
	}
	if slices.ContainsFunc(d.withdrawn, lineageOf(image).IsOn) {
		return true
	}
	for ref, restored := range d.restored {
		isParent := slices.ContainsFunc(t.Parents, func(parent target.Target) bool { return parent.Ref == ref })
		if restored.undid(lineageOf(image), isParent) {
			return true
		}
	}
	return false
}

// rollBackImage returns cache.ErrNotFound if the target has no image afterwards.
func (d *descendants) rollBackImage(ctx context.Context, t target.Target) (flow.Found, error) {
	if _, err := d.Registry.Head(ctx, t.Ref); err != nil {
		return flow.Found{}, err
	}
	leave, err := d.Gate.Enter(ctx, t, flow.Turn{Purpose: flow.Work})
	if err != nil {
		return flow.Found{}, err
	}
	defer leave()

	image, err := d.Registry.Get(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	found := flow.Found{Ref: t.Ref, Digest: image.Digest().String()}
	if d.isUndone(ctx, image, t) {
		current := image
		image, err = d.repo(t.Ref.Repo).Earlier(ctx, current, func(earlier *cache.Image) bool {
			return !d.isUndone(ctx, earlier, t)
		})
		if errors.Is(err, cache.ErrNotFound) {
			return flow.Found{}, d.withdraw(ctx, t, current)
		}
		if err != nil {
			return flow.Found{}, err
		}
		found, err = d.restore(ctx, t, current, image)
		if err != nil {
			return flow.Found{}, err
		}
	}

	restored, err := d.describeRestored(ctx, t.Ref, image)
	if !restored.restoredAt.IsZero() {
		d.restored[t.Ref] = restored
	}
	return found, err
}

// withdraw returns cache.ErrNotFound once the image is.
func (d *descendants) withdraw(ctx context.Context, t target.Target, image *cache.Image) error {
	repo := d.repo(t.Ref.Repo)
	repo.Trees = d.Project.Trees(ctx)
	defer repo.Trees.Close()
	if err := repo.Withdraw(ctx, t.Ref.Tag, image); err != nil {
		return fmt.Errorf("%s is built on what was rolled back, and its tag cannot be removed: "+
			"replace it with `imgkey resolve --force %s` at its commit, %.7s (%w)", t.Ref, t.ID(), image.Meta().Revision, err)
	}
	d.Log.Infof("%s: %s has no build without what was rolled back, so the next resolve builds it", t.ID(), t.Ref.Tag)
	d.withdrawn = append(d.withdrawn, lineageOf(image))
	return cache.ErrNotFound
}

// rollBackRepo covers every key in a target's repository. The parts come last, since restoring an index moves theirs.
func (d *descendants) rollBackRepo(ctx context.Context, like target.Target) error {
	for _, kinds := range [][]cache.TagKind{{cache.KeyTag}, {cache.TreeTag, cache.PartTag}} {
		undone, err := d.findUndone(ctx, like, kinds)
		if err != nil {
			return err
		}
		for _, t := range undone {
			if _, err := d.rollBackImage(ctx, t); err != nil && !errors.Is(err, cache.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

// findUndone returns a target for each tag of these kinds whose image records an undone build as its ancestor.
func (d *descendants) findUndone(
	ctx context.Context, like target.Target, kinds []cache.TagKind,
) ([]target.Target, error) {
	tags, err := d.Registry.Tags(ctx, like.Ref.Repo)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var undone []target.Target
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(registry.Parallelism)
	for _, tag := range tags {
		if !slices.Contains(kinds, cache.ParseTag(tag).Kind) {
			continue
		}
		reads.Go(func() error {
			image, err := d.repo(like.Ref.Repo).Current(ctx, tag)
			if err != nil || image == nil {
				return err
			}
			meta := image.Meta()
			t := target.Target{Name: like.Name, Variant: meta.Variant, Key: meta.Key, Ref: like.Ref.With(tag)}
			if d.isUndone(ctx, image, t) && d.isPublishedUnder(image, tag) {
				mu.Lock()
				defer mu.Unlock()
				undone = append(undone, t)
			}
			return nil
		})
	}
	err = reads.Wait()
	return undone, err
}

// isPublishedUnder tells an image's own tag from a hash that someone else has put on it.
func (d *descendants) isPublishedUnder(image *cache.Image, tag string) bool {
	evidence := published.Evidence{
		Digest: image.Digest(),
		Meta:   image.Meta(),
		Tags:   []string{published.OldTag(image.Digest())},
	}
	return evidence.Proves(tag)
}
