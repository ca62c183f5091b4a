// Package publish takes an image to a registry: it packs and uploads its layers or a delta, and decides which tags it
// gets. It also promotes, repacks and rolls back. It knows nothing of how the image was made.
package publish

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Project is what a publisher needs to know of the project. It is safe for concurrent use.
type Project interface {
	Origin(context.Context) target.Origin
	// OnMainline reports whether the checkout is known to be neither a pull request nor a side branch.
	OnMainline(context.Context) bool
	// SideBranch names the checkout's branch, or nothing on the main line.
	SideBranch(context.Context) string
	// Meta returns what the checkout has to say of an image of the target.
	Meta(context.Context, target.Target) (cache.Meta, error)
	// Aliases returns the target's extra tags.
	Aliases(context.Context, target.Target) ([]string, error)
	// Annotations returns those that the target is to have beside its record.
	Annotations(context.Context, target.Target) (map[string]string, error)
	// TreeHash returns git's hash of the target's folder.
	TreeHash(context.Context, target.Target) (string, error)
	// EditedInFolder returns the files in which the folder differs from that.
	EditedInFolder(context.Context, target.Target) ([]string, error)
	// MainlineHasOtherKey reports whether the main line is known to have the same TreeHash, and another key.
	MainlineHasOtherKey(context.Context, target.Target) bool
	// Trees opens git's objects. The caller closes them.
	Trees(context.Context) target.Trees
}

// Publisher is safe for concurrent use.
type Publisher struct {
	Registry   *registry.Client
	Registries target.Registries // whose images a delta may go on top of
	Project    Project
	Bases      *base.Finder
	// Gate is entered by all that moves tags but Put, whose caller has entered it.
	Gate flow.Gate
	Dir  cachedir.Dir
	Log  *ui.Log
}

func (p Publisher) repo(name string) published.Repo {
	return published.Repo{Client: p.Registry, Name: name, Log: p.Log}
}

// move is published.Repo.Move, with git to tell which hashes are trees.
func (p Publisher) move(ctx context.Context, ref cache.Ref, move published.Move) (flow.Found, error) {
	repo := p.repo(ref.Repo)
	if move.From != nil {
		repo.Trees = p.Project.Trees(ctx)
		defer repo.Trees.Close()
	}
	move.Tag = ref.Tag
	digest, err := repo.Move(ctx, move)
	found := flow.Found{Ref: ref, Digest: digest.String(), New: digest == move.To.Digest()}
	if found.New && move.From != nil && move.From.Meta().Key != "" && move.Why != published.Repack {
		found.Replaced = move.From.Digest().String()
	}
	return found, err
}

// CheckPut finds out before a build whether its image could be published.
func (p Publisher) CheckPut(ctx context.Context, t target.Target) error {
	if err := p.checkTreeTag(ctx, t); err != nil {
		return err
	}
	err := p.Registry.CheckPush(ctx, t.Ref.Repo)
	if registry.IsDenied(err) {
		return fmt.Errorf("%w\nto build it for this machine alone, pass --no-push", err)
	}
	return err
}

// checkTreeTag refuses to publish under a tree's hash what was not built from that tree.
func (p Publisher) checkTreeTag(ctx context.Context, t target.Target) error {
	inTag, isTreeTag := t.TreeHash()
	if !isTreeTag || !t.Packing.TreeTagged {
		return nil
	}
	hash, err := p.Project.TreeHash(ctx, t)
	if err != nil {
		return err
	}
	differing, err := p.Project.EditedInFolder(ctx, t)
	switch {
	case err != nil:
		return err
	case len(differing) > 0:
		return fault.Invalid("a git-tree tag stands for the commit, and the folder differs from that in %s: "+
			"commit, or pass --no-push", ui.Abridge(differing, ", "))
	case hash != inTag:
		return fault.Invalid("%s is the tag of another tree than this checkout's, %s, so nothing built here may take it",
			t.WholeRef(), hash)
	}
	return nil
}

// Put publishes an image with all its tags, and returns what the target's reference is then read to name.
// The caller holds the key's gate.
func (p Publisher) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	started := time.Now()
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	dir, err := p.Dir.NewScratch()
	if err != nil {
		return flow.Found{}, err
	}
	defer dir.Remove()

	meta, err := p.meta(ctx, t, a.Meta())
	if err != nil {
		return flow.Found{}, err
	}
	packed, err := packer{Publisher: p, target: t, meta: meta, mode: mode, dir: dir.Path}.pack(ctx, a)
	if err != nil {
		return flow.Found{}, err
	}
	packed.cache = p.buildCacheOf(ctx, t, a, meta)
	tags, err := p.tagsOfNew(ctx, t, meta)
	if err != nil {
		return flow.Found{}, err
	}
	annotations, err := p.Project.Annotations(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	meta.Aliases = published.ExactPatterns(recordable(append(slices.Clone(tags), t.Ref.Tag)))
	meta.Published = time.Now()
	image := withAnnotations(packed.image, annotations).Annotated(meta)

	found, err := p.write(ctx, t, image, packed, tags, mode)
	if registry.IsUnsupported(err) && hasDockerTypes(image) {
		p.Log.Infof("%s: the registry refuses Docker's own media types, so it gets OCI's", t)
		found, err = p.write(ctx, t, withOCITypes(image), packed, tags, mode)
	}
	if err == nil && packed.cache != nil {
		packed.cache.Published = true
	}
	if err == nil && found.New && !t.HasParts() {
		took := time.Since(started).Round(100 * time.Millisecond)
		p.Log.Infof("%s: published in %s; %s", t, took, p.describeUpload(t, a, image))
	}
	return found, err
}

func (p Publisher) describeUpload(t target.Target, a artifact.Artifact, image *cache.Image) string {
	if _, wasPushed := a.(artifact.Salvager); wasPushed {
		return "the builder uploaded what was new of its " + ui.Size(image.Size())
	}
	uploaded := p.Registry.Uploaded(t.Ref.Repo, image.Blobs())
	return fmt.Sprintf("uploaded %s of its %s", ui.Size(uploaded), ui.Size(image.Size()))
}

// meta joins what this checkout says of an image with what only its build knew.
func (p Publisher) meta(ctx context.Context, t target.Target, made cache.Meta) (cache.Meta, error) {
	meta, err := p.Project.Meta(ctx, t)
	if err != nil {
		return cache.Meta{}, err
	}
	meta = meta.WithBuildOf(made)
	meta.Inputs = made.Inputs
	if made.Built.IsZero() { // The first release recorded every arg in clear.
		meta.Inputs = t.Inputs.SummaryShowing(func(_, _ string) bool { return false })
	}
	return meta, nil
}

// write looks at the reference again, and leaves alone an image that someone else has published meanwhile.
func (p Publisher) write(
	ctx context.Context, t target.Target, image *cache.Image, packed packed, tags []string, mode flow.Mode,
) (flow.Found, error) {
	current, err := p.repo(t.Ref.Repo).Current(ctx, t.Ref.Tag)
	if err != nil {
		return flow.Found{}, err
	}
	attachments, err := p.newAttachments(ctx, t, image, packed)
	if err != nil {
		return flow.Found{}, err
	}
	move := published.Move{From: current, To: image, Source: packed.source, Attach: attachments, Tags: tags}

	switch {
	case current == nil:
		move.Why = published.Publish
	case packed.source != nil && packed.source.Digest() == current.Digest() || isUnseenPush(t, current):
		return p.record(ctx, t, move)
	case mode == flow.KeepFirst:
		if err := cache.CheckKey(t.Ref, current.Meta().Key); err != nil {
			return flow.Found{}, err
		}
		p.Log.Infof("%s: the registry has this key's image already, so that one stands", t)
		return flow.Found{Ref: t.Ref, Digest: current.Digest().String()}, nil
	case sameParts(current, image):
		return flow.Found{Ref: t.Ref, Digest: current.Digest().String()}, nil // Another machine has joined them.
	default:
		move.Why = published.Refresh
	}
	found, err := p.move(ctx, t.Ref, move)
	if err == nil && !found.New {
		p.Log.Infof("%s: the registry has this key's image already, so that one stands", t)
	}
	return found, err
}

// isUnseenPush reports whether an image with no record is under the key's tag of a script, which may push by itself.
func isUnseenPush(t target.Target, current *cache.Image) bool {
	return t.Recipe.Script != nil && current.Meta().Key == "" && cache.ParseTag(t.Ref.Tag).Kind == cache.KeyTag
}

// record gives its record to an image that a script has pushed with none.
func (p Publisher) record(ctx context.Context, t target.Target, move published.Move) (flow.Found, error) {
	move.Why = published.Repack
	found, err := p.move(ctx, t.Ref, move)
	isSame := move.From.Manifests()[0].Config.Digest == move.To.Manifests()[0].Config.Digest
	if registry.IsRefused(err) && !found.New && isSame { // The tag is immutable.
		return found, p.repo(t.Ref.Repo).Vouch(ctx, t.Ref.Tag, move.From)
	}
	return found, err
}

func sameParts(a, b *cache.Image) bool {
	return a.Children != nil && slices.EqualFunc(a.Children, b.Children, func(x, y *cache.Image) bool {
		return x.Digest() == y.Digest()
	})
}
