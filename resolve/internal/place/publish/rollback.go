package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Restoration is one image that a rollback puts back.
type Restoration struct {
	Target       target.Target
	now, restore *cache.Image
}

// Found returns what the target's reference names afterwards.
func (r Restoration) Found() flow.Found {
	found := flow.Found{Ref: r.Target.Ref, Digest: r.restore.Digest().String()}
	if r.now != r.restore {
		found.Replaced = r.now.Digest().String()
	}
	return found
}

// carries reports whether a child may stay on the restored image. One that does not record its parent's build may if it is
// older than the build that goes.
func (r Restoration) carries(child cache.Meta) bool {
	if r.now == nil {
		return true
	}
	if built, recorded := child.Parents[r.Target.Key]; recorded {
		return built.Equal(r.restore.Meta().BuildTime())
	}
	return r.now == r.restore || child.BuildTime().Before(r.now.Meta().BuildTime())
}

// Rollback puts back what the last refresh of a target replaced, and the builds of its children that were made on that.
// The target's own tag moves last, so a second run plans the same and finishes what a killed one began.
func (p Publisher) Rollback(ctx context.Context, t target.Target, children []target.Target) ([]Restoration, error) {
	root, err := p.planRollback(ctx, t)
	if err != nil {
		return nil, err
	}
	plan, restored := []Restoration{root}, map[cache.Ref]Restoration{t.Ref: root}
	for _, child := range target.WithAncestors(children) {
		if !slices.ContainsFunc(child.Parents, func(parent target.Target) bool { return restored[parent.Ref].now != nil }) {
			continue
		}
		found, err := p.planChild(ctx, child, restored)
		if errors.Is(err, cache.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		plan, restored[child.Ref] = append(plan, found), found
	}
	for _, each := range slices.Backward(plan) {
		if each.now != each.restore {
			if err := p.restore(ctx, each); err != nil {
				return nil, err
			}
		}
	}
	return plan, nil
}

func (p Publisher) planRollback(ctx context.Context, t target.Target) (Restoration, error) {
	now, err := p.Registry.Get(ctx, t.Ref)
	if err != nil {
		return Restoration{}, err
	}
	n, err := published.Read(ctx, p.Registry, t.Ref.At(now.Digest()))
	switch {
	case err != nil:
		return Restoration{}, err
	case !n.Restored.IsZero():
		p.Log.Infof("%s: it was rolled back %s ago, and has not been refreshed since", t.ID(), ui.Age(n.Restored))
		return Restoration{t, now, now}, nil
	case n.Replaces == "":
		return Restoration{}, fmt.Errorf("%s has not been refreshed, so there is nothing to go back to", t.Ref)
	}
	old, err := p.Registry.Get(ctx, t.Ref.With(n.Replaces))
	if errors.Is(err, cache.ErrNotFound) {
		return Restoration{}, fmt.Errorf("the image that %s had before has been pruned: a longer `keep-replaced` keeps the next one", t.Ref)
	} else if err != nil {
		return Restoration{}, err
	}
	// A refresh by platform writes an index for each, and each but the last is as old as the one before.
	for range old.Children {
		before, err := p.replacedBy(ctx, t.Ref, old)
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return Restoration{}, err
		} else if err == nil && before.Meta().BuildTime().Equal(old.Meta().BuildTime()) {
			old = before
		}
	}
	return Restoration{t, now, old}, t.Admit(old.Meta().Key)
}

// replacedBy returns the image whose tag this one took, or cache.ErrNotFound.
func (p Publisher) replacedBy(ctx context.Context, ref cache.Ref, image *cache.Image) (*cache.Image, error) {
	n, err := published.Read(ctx, p.Registry, ref.At(image.Digest()))
	if err != nil || n.Replaces == "" {
		return nil, cmp.Or(err, cache.ErrNotFound)
	}
	return p.Registry.Get(ctx, ref.With(n.Replaces))
}

// planChild goes back through a child's builds until one is on the restored parents.
func (p Publisher) planChild(ctx context.Context, child target.Target, restored map[cache.Ref]Restoration) (Restoration, error) {
	now, err := p.Registry.Get(ctx, child.Ref)
	if err != nil {
		return Restoration{}, err
	}
	seen := map[string]bool{}
	for build := now; ; {
		if !slices.ContainsFunc(child.Parents, func(parent target.Target) bool { return !restored[parent.Ref].carries(build.Meta()) }) {
			return Restoration{child, now, build}, child.Admit(build.Meta().Key)
		}
		seen[build.Digest().Hex] = true
		if build, err = p.replacedBy(ctx, child.Ref, build); errors.Is(err, cache.ErrNotFound) || err == nil && seen[build.Digest().Hex] {
			p.Log.Warnf("%s has no build on the restored parent: make one with `imgkey resolve --force %[1]s`", child.ID())
			return Restoration{}, cache.ErrNotFound
		} else if err != nil {
			return Restoration{}, err
		}
	}
}

// restore moves every tag of imgkey's from one build of a key to another.
func (p Publisher) restore(ctx context.Context, r Restoration) error {
	ref, from := r.Target.Ref, r.Target.Ref.At(r.now.Digest())
	was, err := published.Read(ctx, p.Registry, from)
	if err != nil {
		return err
	}
	patterns := union(r.now.Meta().Aliases, was.Aliases)
	published.KeepInSight(ctx, p.Registry, ref, r.now.Raw, p.Log)
	tags, err := p.Registry.Tags(ctx, ref.Repo)
	if err := errors.Join(err,
		published.Edit(ctx, p.Registry, from, func(n *published.Note) { n.ReplacedAt = time.Now() }),
		published.Edit(ctx, p.Registry, ref.At(r.restore.Digest()), func(n *published.Note) { n.Restored, n.Aliases = time.Now(), union(n.Aliases, patterns) }),
	); err != nil {
		return err
	}
	for _, platform := range r.Target.Platforms() {
		// A newer part would be joined in again.
		if part := r.Target.Only(platform); part.Part != "" && slices.Contains(tags, part.Ref.Tag) {
			manifest, err := r.restore.For(platform)
			if err != nil {
				return err
			}
			if err := p.Registry.Tag(ctx, part.Ref, manifest); err != nil {
				return err
			}
		}
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		kind := cache.ParseTag(tag).Kind
		return tag == ref.Tag || kind != cache.LastTag && kind != cache.TreeTag && unclaimed([]string{tag}, []string{tag}, patterns) != nil
	})
	for _, tag := range append(tags, ref.Tag) {
		now, err := p.Registry.Head(ctx, ref.With(tag))
		if err == nil && now == r.now.Digest() {
			err = p.Registry.Tag(ctx, ref.With(tag), r.restore)
		}
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return err
		}
	}
	p.Log.Infof("%s: back to the image that was built %s ago", r.Target.ID(), ui.Age(r.restore.Meta().BuildTime()))
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
