package place

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
)

// Name gives an image that is in the engine the names by which people and other tools start it: NAME or NAME:VARIANT,
// and its local tags. If another project's image has the first, it takes that with the project's name before it.
func (e Engine) Name(ctx context.Context, t target.Target, project string) error {
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return err
	}
	entry, err := e.current(ctx, t)
	if err != nil {
		return err
	}
	return e.name(ctx, docker, entry, t, project)
}

func (e Engine) name(
	ctx context.Context, docker *engine.Engine, entry index.Entry, t target.Target, project string,
) error {
	short := t.Name + ":" + cmp.Or(t.Variant, "latest")
	holder, err := idOf(ctx, docker, short)
	if err != nil {
		return err
	}
	if holder == entry.ImageID && entry.Short == short && t.LocalTags == nil {
		return nil
	}
	if holder != entry.ImageID && e.isAnotherProjects(ctx, short, holder) {
		e.Machine.Log.Infof("%s is another project's image, so this one is %s/%[1]s", short, project)
		short = project + "/" + short
	}

	// The index comes first, so that no name of ours is ever taken for a base.
	entry.Short = short
	entry.LocalTags = t.LocalTags
	entry.Owner = e.Machine.Owner(ctx)
	e.Machine.Index.Record(entry)
	for _, name := range shortNames(entry) {
		if err := docker.Tag(ctx, entry.Ref, name); err != nil {
			return fmt.Errorf("tagging it %s: %w", name, err)
		}
	}
	return nil
}

func (e Engine) isAnotherProjects(ctx context.Context, short, id string) bool {
	return slices.ContainsFunc(e.Machine.Index.All(), func(other index.Entry) bool {
		return other.Short == short && other.ImageID == id && other.Owner != "" && other.Owner != e.Machine.Owner(ctx)
	})
}

// shortNames returns the names that an image has in the engine beside its reference.
func shortNames(entry index.Entry) []string {
	if entry.Short == "" {
		return entry.LocalTags
	}
	return append([]string{entry.Short}, entry.LocalTags...)
}

// moveNames gives an image the names that the one which it replaces still has.
func moveNames(ctx context.Context, docker *engine.Engine, entry index.Entry, replaced string) error {
	for _, name := range shortNames(entry) {
		if replaced == "" || docker.ID(ctx, name) != replaced {
			continue
		}
		if err := docker.Tag(ctx, entry.Ref, name); err != nil {
			return err
		}
	}
	return nil
}

// Named reports whether the engine's image of a name has that name from imgkey. The index tells, or else a key's
// or a stub's tag on the same image, which another cache folder's pull has left.
func (e Engine) Named(name string, image engine.Details) bool {
	isName := func(other string) bool { return base.Ref(other) == base.Ref(name) }
	if cache.ParseTag(cache.ParseRef(name).Tag).Kind == cache.KeyTag {
		return false
	}
	for _, entry := range e.Machine.Index.All() {
		if entry.ImageID == image.ID && slices.ContainsFunc(shortNames(entry), isName) {
			return true
		}
	}
	hasKeyTag := slices.ContainsFunc(image.Tags, func(ref string) bool {
		parsed := cache.ParseRef(ref)
		return cache.ParseTag(parsed.Tag).Kind == cache.KeyTag || parsed.Repo == cachedir.StubRepo
	})
	pulledAsNamed := slices.ContainsFunc(image.Digests, func(ref string) bool {
		return base.Ref(ref).Repo == base.Ref(name).Repo
	})
	return hasKeyTag && !pulledAsNamed
}
