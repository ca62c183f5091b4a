package publish

import (
	"context"
	"errors"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// tagger gives one published image its other tags. No blob moves.
type tagger struct {
	Publisher
	target target.Target
	found  flow.Found
	image  func() (*cache.Image, error) // read only once a tag is found lacking
}

// Settle implements flow.Settler.
func (p Publisher) Settle(ctx context.Context, t target.Target, found flow.Found) (flow.Found, error) {
	if t.Part != "" {
		return found, nil // The other tags are the whole's.
	}
	if t.Packing.Lazy {
		var err error
		if found, err = p.makeLazy(ctx, t, found); registry.IsDenied(err) {
			p.Log.Debugf("%s: it is not packed for a lazy start: %v", t.ID(), err) // Most who hit may not push.
		} else if err != nil && ctx.Err() == nil {
			p.Log.Warnf("%s: it is not packed for a lazy start: %v", t.ID(), err)
		}
	}
	g := tagger{p, t, found, sync.OnceValues(func() (*cache.Image, error) { return p.Registry.Get(ctx, t.Ref.With(found.Digest)) })}
	switch err := g.moveLast(ctx); {
	case err != nil && found.New && ctx.Err() == nil:
		p.Log.Warnf("%s: the tag `last` is not set: %v", t.ID(), err)
	case err != nil:
		p.Log.Debugf("%s: the tag `last` is not moved: %v", t.ID(), err) // Most who hit may not push.
	}
	err := g.grantWishes(ctx)
	if registry.IsDenied(err) && !found.New {
		p.Log.Warnf("%s: its other tags are not set, since these credentials may not push", t.ID())
		return found, nil
	}
	return found, err
}

// moveLast looks at a hit too if deltas go by `last`. Where pull requests publish, the main line only ever hits.
func (g tagger) moveLast(ctx context.Context) error {
	if !g.found.New && !g.target.Packing.Delta && !g.Refreshing {
		return nil
	}
	ref := g.target.Tag(cache.LastTag, "")
	var last cache.Meta
	if !g.found.New {
		if lacks, err := g.lacks(ctx, wish{tag: ref.Tag, moves: true}); !lacks || !g.Checkout.Origin(ctx).Mainline {
			return err
		}
		var err error
		if last, err = Recorded(ctx, g.Registry, ref); err != nil && !errors.Is(err, cache.ErrNotFound) {
			return err
		}
	}
	image, err := g.image()
	if err != nil || image.Meta().Key != g.target.Key || !leads(image.Meta(), last, g.found.New, g.Checkout.Origin(ctx)) {
		return err
	}
	return g.Registry.Tag(ctx, ref, image)
}

func (g tagger) grantWishes(ctx context.Context) error {
	aliases, patterns, err := g.Checkout.Aliases(ctx, g.target)
	if err != nil {
		return err
	}
	treeTag, err := g.treeTag(ctx)
	if err != nil {
		return err
	}
	var lacking []wish
	for _, w := range wishes(treeTag, aliases, g.found.New) {
		if lacks, err := g.lacks(ctx, w); err != nil {
			return err
		} else if lacks {
			lacking = append(lacking, w)
		}
	}
	if lacking == nil {
		return nil
	}
	image, err := g.image()
	if err != nil {
		return err
	}
	if key := image.Meta().Key; key != g.target.Key {
		g.Log.Warnf("%s: its other tags are not set, since %s does not record this checkout's key", g.target.ID(), g.found.Ref)
		return cache.CheckKey(g.found.Ref, key)
	}
	g.claim(ctx, image, unclaimed(aliases, patterns, image.Meta().Aliases))
	for _, w := range lacking {
		if !g.found.New {
			g.Log.Infof("%s: tagging %s", g.target.ID(), w.tag)
		}
		if err := g.Registry.Tag(ctx, g.target.Ref.With(w.tag), image); err != nil && w.vital {
			return err
		} else if err != nil {
			g.Log.Warnf("%s: the tree-hash tag is not set: %v", g.target.ID(), err)
		}
	}
	return nil
}

func (g tagger) lacks(ctx context.Context, w wish) (bool, error) {
	if g.found.New {
		return true, nil
	}
	current, err := g.Registry.Head(ctx, g.target.Ref.With(w.tag))
	if errors.Is(err, cache.ErrNotFound) {
		return true, nil
	}
	if err != nil || current.String() == g.found.Digest {
		return false, err
	}
	if w.moves || !g.Refreshing {
		return w.moves, nil
	}
	n, err := published.Read(ctx, g.Registry, g.target.Ref.With(g.found.Digest))
	return n.Replaces == current.String(), err
}

// claim notes that aliases which the image does not record are imgkey's own, or prune would keep it for their sake.
func (g tagger) claim(ctx context.Context, image *cache.Image, patterns []string) {
	if patterns == nil {
		return
	}
	err := published.Edit(ctx, g.Registry, g.target.Ref.At(image.Digest()), func(n *published.Note) {
		n.Aliases = union(n.Aliases, patterns)
	})
	if err != nil {
		g.Log.Debugf("%s: prune will take its new aliases for someone else's: %v", g.target.ID(), err)
	}
}

// treeTag returns the tag of the tree-hash step, if it is asked for beside the key's and may be set from this folder.
func (g tagger) treeTag(ctx context.Context) (string, error) {
	if !g.target.Packing.Legacy || cache.ParseTag(g.target.Ref.Tag).Kind != cache.KeyTag {
		return "", nil
	}
	hash, differing, err := g.Checkout.TreeTag(ctx, g.target)
	if len(differing) > 0 {
		g.Log.Warnf("%s: the tree-hash tag is not set, because the folder differs from the commit in %s", g.target.ID(), ui.Abridge(differing, ", "))
		return "", err
	}
	return g.target.Tag(cache.TreeTag, hash).Tag, err
}

// Recorded reads a published image's record, and no other manifest of an index.
func Recorded(ctx context.Context, client *registry.Client, ref cache.Ref) (cache.Meta, error) {
	raw, err := client.Manifest(ctx, ref)
	if err != nil {
		return cache.Meta{}, err
	}
	doc, err := cache.ParseDocument(raw)
	return cache.ReadMeta(doc.Annotations), err
}
