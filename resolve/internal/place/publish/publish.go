// Package publish writes an image to a registry: its layers or a delta, its tag, and what goes with it.
// It knows nothing of how the image was made.
package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"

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

// Checkout is what a publisher needs to know of the project. It is safe for concurrent use.
type Checkout interface {
	Origin(context.Context) target.Origin
	// Record returns what the checkout has to say of an image of the target.
	Record(context.Context, target.Target) (cache.Meta, error)
	// Aliases returns the target's extra tags, and patterns for those that other commits give it.
	Aliases(context.Context, target.Target) (tags, patterns []string, err error)
	// Annotations returns those that the target is to have beside its record.
	Annotations(context.Context, target.Target) (map[string]string, error)
	// TreeTag returns git's hash of the target's folder, and the files in which the folder differs from that.
	TreeTag(context.Context, target.Target) (hash string, differing []string, err error)
}

// Publisher is safe for concurrent use.
type Publisher struct {
	Registry *registry.Client
	Checkout Checkout
	Bases    *base.Finder
	Tiers    []string // the other registries whose images a delta may go on top of
	Dir      cachedir.Dir
	Log      *ui.Log

	LeaseTimeout time.Duration
	// Refreshing makes a hit move the tags that a refresh which was killed has left on the image before.
	Refreshing bool
}

// CheckPut finds out before a build whether its image could be published.
func (p Publisher) CheckPut(ctx context.Context, t target.Target) error {
	if tag := cache.ParseTag(t.Ref.Tag); tag.Kind == cache.TreeTag && t.Packing.Legacy {
		hash, differing, err := p.Checkout.TreeTag(ctx, t)
		switch {
		case err != nil:
			return err
		case len(differing) > 0:
			return fault.Invalid("a git-tree tag stands for the commit, and the folder differs from that in %s: commit, or pass --no-push", ui.Abridge(differing, ", "))
		case hash != tag.ID:
			return fault.Invalid("%s is the tag of another tree than this checkout's, %s, so nothing built here may take it", t.Ref, hash)
		}
	}
	err := p.Registry.CheckPush(ctx, t.Ref.Repo)
	if registry.IsDenied(err) {
		return fmt.Errorf("%w\nto build it for this machine alone, pass --no-push", err)
	}
	return err
}

// Put writes the blobs, then the manifest under its tag, and returns what the tag is then read to name.
func (p Publisher) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	started := time.Now()
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	meta, err := p.record(ctx, t, a.Meta())
	if err != nil {
		return flow.Found{}, err
	}
	dir, err := p.Dir.NewScratch()
	if err != nil {
		return flow.Found{}, err
	}
	defer dir.Remove()
	packed, err := packer{p, t, meta, mode, dir.Path}.pack(ctx, a)
	if err != nil {
		return flow.Found{}, err
	}
	if packed.statements, err = p.statementsOf(ctx, t, a); err != nil {
		return flow.Found{}, err
	}
	own, err := p.Checkout.Annotations(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	meta.Published = time.Now()
	image := annotated(packed.image, own).Annotated(meta)
	found, err := p.write(ctx, t, image, packed, a, mode)
	if registry.IsUnsupported(err) && image.Manifests()[0].MediaType == types.DockerManifestSchema2 {
		p.Log.Infof("%s: the registry refuses Docker's own media types, so it gets OCI's", t.ID())
		found, err = p.write(ctx, t, asOCI(image), packed, a, mode)
	}
	if err == nil && found.New {
		p.Log.Infof("%s: published %s in %s", t.ID(), ui.Size(image.Size()), time.Since(started).Round(100*time.Millisecond))
	}
	return found, err
}

func asOCI(image *cache.Image) *cache.Image {
	oci := *image
	oci.MediaType, oci.Config.MediaType, oci.Layers, oci.Children = types.OCIManifestSchema1, types.OCIConfigJSON, slices.Clone(image.Layers), nil
	for i := range oci.Layers {
		oci.Layers[i].MediaType = types.OCILayer
	}
	for _, child := range image.Children {
		oci.MediaType, oci.Children = types.OCIImageIndex, append(oci.Children, asOCI(child))
	}
	return oci.Sealed()
}

func (p Publisher) write(ctx context.Context, t target.Target, image *cache.Image, packed packed, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	if err := p.Registry.Put(ctx, t.Ref.Repo, image); err != nil {
		return flow.Found{}, err
	}
	if err := p.attest(ctx, t.Ref.Repo, image, packed.statements); err != nil {
		return flow.Found{}, err
	}
	replaced, err := p.setTag(ctx, t.Ref, image, a, mode)
	if err != nil {
		return flow.Found{}, err
	}
	digest, err := p.Registry.Head(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, fault.Registry("reading back %s: %s", t.Ref, err.Error())
	}
	found := flow.Found{Ref: t.Ref, Digest: digest.String(), New: digest == image.Digest()}
	if !found.New {
		p.Log.Infof("%s: the registry has this key's image already, so that one stands", t.ID())
		return found, nil
	}
	found.Replaced = replaced
	p.putLists(ctx, t, image, packed.lists)
	return found, nil
}

// annotated gives an image with no record the annotations of the config. One that is copied keeps those that it has.
func annotated(image *cache.Image, own map[string]string) *cache.Image {
	if len(own) == 0 || image.Meta().Key != "" {
		return image
	}
	with := *image
	with.Annotations, with.Children = maps.Clone(own), nil
	maps.Copy(with.Annotations, image.Annotations)
	for _, child := range image.Children {
		with.Children = append(with.Children, annotated(child, own))
	}
	return with.Sealed()
}

// record joins what this checkout says of an image with what only its build knew.
func (p Publisher) record(ctx context.Context, t target.Target, made cache.Meta) (cache.Meta, error) {
	meta, err := p.Checkout.Record(ctx, t)
	meta.Inputs, meta.Built, meta.Parents = made.Inputs, made.BuildTime(), made.Parents
	if made.Built.IsZero() { // The first release recorded every arg in clear.
		meta.Inputs = t.Inputs.SummaryShowing(func(_, _ string) bool { return false })
	}
	return meta, err
}

// setTag looks again just before it writes, and leaves alone an image that someone else has published meanwhile.
// It returns the digest that it has replaced, if any.
func (p Publisher) setTag(ctx context.Context, ref cache.Ref, image *cache.Image, a artifact.Artifact, mode flow.Mode) (string, error) {
	raw, err := p.Registry.Manifest(ctx, ref)
	address, _ := artifact.Address(a)
	switch {
	case errors.Is(err, cache.ErrNotFound):
		if err = p.Registry.Tag(ctx, ref, image); err != nil {
			if _, again := p.Registry.Head(ctx, ref); again == nil {
				return "", nil // Tags are immutable, and we lost the race.
			}
		}
		return "", err
	case err != nil:
		return "", err
	case address == ref.At(cache.Hash(raw)): // A script has pushed it, with no record.
		if err := p.Registry.Tag(ctx, ref, image); err != nil {
			p.Log.Warnf("%s records no key, so `imgkey pull` will refuse it: %v", ref, err)
		}
		return "", nil
	case mode == flow.KeepFirst:
		return "", nil
	}
	return cache.Hash(raw).String(), p.displace(ctx, ref, raw, image)
}

// displace moves a tag to a newer image. The way back is written first, so that no kill can lose it.
func (p Publisher) displace(ctx context.Context, ref cache.Ref, old []byte, image *cache.Image) error {
	published.KeepInSight(ctx, p.Registry, ref, old, p.Log)
	if doc, _ := cache.ParseDocument(old); cache.ReadMetaWithoutInputs(doc.Annotations).Key == image.Meta().Key {
		err := errors.Join(
			published.Edit(ctx, p.Registry, ref.At(cache.Hash(old)), func(n *published.Note) { n.ReplacedAt = time.Now() }),
			published.Edit(ctx, p.Registry, ref.At(image.Digest()), func(n *published.Note) { n.Replaces, n.Restored = cache.Hash(old).String(), time.Time{} }),
		)
		if err != nil {
			p.Log.Warnf("`imgkey rollback` will not find the image that %s had: %v", ref, err)
		}
	}
	if err := p.Registry.Tag(ctx, ref, image); err != nil {
		return fmt.Errorf("%w\nwhere tags are immutable, an image cannot be replaced: delete it first", err)
	}
	return nil
}
