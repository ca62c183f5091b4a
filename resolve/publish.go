package resolve

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// checkPush finds out before a build whether its image could be published.
func (x *run) checkPush(ctx context.Context, image *project.Image) error {
	tag := cache.ParseTag(image.Ref.Tag)
	if tag.Kind == cache.KeyTag && tag.ID != image.Key.Short() {
		return fault.Invalid("%s is the tag of another key than this checkout's, so nothing built here may take it: name the image, not its reference", image.Ref)
	}
	if tag.Kind == cache.TreeTag && x.project.KeyMode == GitTreeKeys {
		differing, err := x.project.Uncommitted(ctx, image)
		if err != nil {
			return err
		}
		if len(differing) > 0 {
			return fault.Invalid("a git-tree tag stands for the commit, and the folder differs from that in %s: commit, or pass --no-push", abridge(differing, ", "))
		}
	}
	err := x.site.Registry.CheckPush(ctx, image.Ref.Repo)
	if registry.IsDenied(err) {
		return fmt.Errorf("%w\nto build it for this machine alone, pass --no-push", err)
	}
	return err
}

// publish writes the blobs, then the manifest under its tag, then all that refers to it, and returns
// the digest that the tag is then read to have.
func (x *run) publish(ctx context.Context, image *project.Image, m *made) (v1.Hash, error) {
	started := time.Now()
	packed, lists, err := x.packForRegistry(ctx, image, m)
	if err != nil {
		return v1.Hash{}, err
	}
	if m.status == Built {
		m.meta.Published = time.Now()
	} else {
		m.meta = x.describe(ctx, image)
	}
	annotated := packed.Annotated(m.meta)
	if err := x.site.Registry.Put(ctx, image.Ref.Repo, annotated); err != nil {
		return v1.Hash{}, err
	}
	if m.pushedByScript {
		annotated = x.adoptPushed(ctx, image, packed, annotated)
	} else if err := x.setTag(ctx, image, annotated); err != nil {
		return v1.Hash{}, err
	}
	digest, err := x.site.Registry.Head(ctx, image.Ref)
	if err != nil {
		return v1.Hash{}, fault.Registry("reading back %s: %s", image.Ref, err.Error())
	}
	if digest != annotated.Digest() {
		x.log.Infof("%s: the registry has this key's image already, so that one stands", image.ID())
		return digest, x.tagHit(ctx, image, digest.String())
	}
	x.log.Infof("%s: published %s in %s", image.ID(), ui.Size(size(annotated)), time.Since(started).Round(100*time.Millisecond))
	x.recordPublished(image, digest, m)
	return digest, x.tagPublished(ctx, image, annotated, lists)
}

// setTag looks again just before it writes, and leaves alone an image that someone else has published meanwhile.
func (x *run) setTag(ctx context.Context, image *project.Image, annotated *cache.Image) error {
	replace := x.forced[image] && !x.KeepPublished
	raw, err := x.site.Registry.Manifest(ctx, image.Ref)
	exists := err == nil
	switch {
	case !exists && !errors.Is(err, cache.ErrNotFound):
		return err
	case exists && !replace:
		return nil
	case exists:
		x.keepInSight(ctx, image.Ref, raw)
	}
	if err = x.site.Registry.Tag(ctx, image.Ref, annotated); err == nil {
		return nil
	}
	if exists {
		return fmt.Errorf("%w\nwhere tags are immutable, --force cannot replace an image: delete it first", err)
	}
	if _, again := x.site.Registry.Head(ctx, image.Ref); again == nil {
		return nil // Tags are immutable, and we lost the race.
	}
	return err
}

// keepInSight tags an image that has no other tag to keep, since no registry lists an untagged one for prune.
func (x *run) keepInSight(ctx context.Context, ref cache.Ref, raw []byte) {
	doc, err := cache.ParseDocument(raw)
	if err != nil || cache.ReadMeta(doc.Annotations).Key == "" {
		return // It is not imgkey's, so prune would leave it anyway.
	}
	old := &cache.Image{Raw: raw, MediaType: doc.MediaType}
	if err := x.site.Registry.Tag(ctx, ref.With(cache.Tag{Kind: cache.OldTag, ID: old.Digest().Hex}.String()), old); err != nil {
		x.log.Warnf("prune will not see %s: %v", ref.At(old.Digest()), err) // It may be one that lacks a blob.
	}
}

func (x *run) recordPublished(image *project.Image, digest v1.Hash, m *made) {
	for _, entry := range x.site.Index.Find(image.Key) {
		if entry.Place == index.Engine && entry.Ref == image.Ref.String() && m.engineImage != "" {
			entry.Digest = digest.String() // So that pull knows the engine's image for the published one.
			x.site.Index.Record(entry)
		}
	}
	meta := m.meta
	meta.Inputs = nil
	x.site.Index.Record(index.Entry{Place: index.Registry, Ref: image.Ref.String(), Digest: digest.String(), Used: time.Now(), Meta: meta})
}

func size(image *cache.Image) (total int64) {
	for _, blob := range image.Blobs() {
		total += blob.Size
	}
	return total
}

// abridge joins the first few items of a list that may be long.
func abridge(items []string, separator string) string {
	const most = 12
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}
