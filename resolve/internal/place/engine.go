package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Engine is the Docker engine. It records no key, so the index says which of its images is whose.
type Engine struct{ Machine Machine }

// idOf returns nothing for an image that the engine lacks, and an error if it cannot say.
func idOf(ctx context.Context, docker *engine.Engine, image string) (string, error) {
	details, err := docker.Inspect(ctx, image)
	if errors.Is(err, cache.ErrNotFound) {
		return "", nil
	}
	return details.ID, err
}

func foundAt(entry index.Entry) flow.Found {
	return flow.Found{Ref: cache.ParseRef(entry.Ref), Digest: cmp.Or(entry.Digest, entry.ImageID)}
}

// current returns the index's entry for a target's reference, if the engine still has that image there.
// An image of the tree-hash step counts, though it records no key: its tag says that it is the tree's.
func (e Engine) current(ctx context.Context, t target.Target) (index.Entry, error) {
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return index.Entry{}, err
	}
	id, err := idOf(ctx, docker, t.Ref.String())
	if id == "" {
		return index.Entry{}, cmp.Or(err, cache.ErrNotFound)
	}
	for _, holding := range []target.Target{t, t.Holding("")} {
		if entry, ok := e.Machine.entry(index.Engine, holding); ok && entry.ImageID == id {
			return entry, nil
		}
	}
	return index.Entry{}, cache.ErrNotFound
}

// Stat implements flow.Place.
func (e Engine) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	entry, err := e.current(ctx, t)
	if err == nil {
		e.Machine.Index.Touch(entry, time.Now())
	}
	return foundAt(entry), err
}

// Get implements flow.Source.
func (e Engine) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	entries := e.Machine.entries(index.Engine, t)
	if keyless, ok := e.Machine.entry(index.Engine, t.Holding("")); ok {
		entries = append(entries, keyless)
	}
	for _, entry := range entries {
		docker, err := e.Machine.Connect(ctx)
		if errors.Is(err, engine.ErrAbsent) {
			break
		} else if err != nil {
			return nil, err
		}
		if id, err := idOf(ctx, docker, entry.ImageID); err != nil {
			return nil, err
		} else if id != "" {
			part := artifact.InEngine{Engine: docker, Image: id}
			return artifact.NewBuilt(entry.Meta, []artifact.Part{part}, e.Machine.Dir, t.Packing.Compression, nil), nil
		}
	}
	return nil, cache.ErrNotFound
}

// Put implements flow.Place. Of an index it takes one platform.
func (e Engine) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	had, err := e.current(ctx, t)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return flow.Found{}, err
	}
	if had.Preferred && had.Meta.BuildTime().After(a.Meta().BuildTime()) {
		e.Machine.Log.Warnf("%s: keeping the image that --force built here %s ago, and not the published one: `docker rmi %s` drops it",
			t.ID(), ui.Age(had.Meta.BuildTime()), t.Ref)
		return foundAt(had), nil
	}
	docker, _ := e.Machine.Connect(ctx) // It has just answered.
	replaced, err := idOf(ctx, docker, t.Ref.String())
	if err != nil {
		return flow.Found{}, err
	}
	entry := index.Entry{Place: index.Engine, Ref: t.Ref.String(), Short: had.Short, LocalTags: had.LocalTags, Used: time.Now(), Meta: a.Meta(), Preferred: mode == flow.Replace}
	if entry.Digest, err = e.bring(ctx, docker, t, a, had); err != nil {
		return flow.Found{}, err
	}
	if entry.ImageID, err = idOf(ctx, docker, entry.Ref); err != nil {
		return flow.Found{}, err
	}
	if entry.ImageID == had.ImageID && (entry.Digest == "" || entry.Digest == had.Digest) && entry.Meta.Built.Equal(had.Meta.Built) {
		e.Machine.Index.Touch(had, entry.Used)
		return foundAt(had), nil
	}
	entry.Owner = e.Machine.Owner(ctx)
	e.Machine.Index.Record(entry)
	if entry.Short != "" && docker.ID(ctx, entry.Short) == replaced {
		err = docker.Tag(ctx, entry.Ref, entry.Short)
	}
	docker.RemoveIfUntagged(ctx, replaced)
	found := foundAt(entry)
	found.New = true
	return found, err
}

// bring gives the target's reference to the artifact's image, and returns its manifest's digest if it has one.
func (e Engine) bring(ctx context.Context, docker *engine.Engine, t target.Target, a artifact.Artifact, had index.Entry) (string, error) {
	if image, inEngine := artifact.EngineImage(a); inEngine {
		return "", docker.Tag(ctx, image, t.Ref.String())
	}
	image, err := a.Open(ctx)
	if err != nil {
		return "", err
	}
	manifest, err := Choose(image, e.Machine.Platform)
	if err != nil {
		return "", err
	}
	// An engine names an image by its config, or with containerd's store by its manifest.
	digest, ids := image.Digest().String(), []string{manifest.Config.Digest.String(), manifest.Digest().String()}
	if digest == had.Digest && image.Children == nil { // An index's digest does not tell which platform the engine has.
		ids = []string{had.ImageID}
	}
	for _, id := range ids {
		if known, err := idOf(ctx, docker, id); err != nil {
			return "", err
		} else if known == id {
			e.Machine.Log.Infof("%s: the engine has it already", t.ID())
			return digest, docker.Tag(ctx, id, t.Ref.String())
		}
	}
	dir, err := e.Machine.Dir.NewScratch()
	if err != nil {
		return "", err
	}
	defer dir.Remove()
	return digest, e.Machine.Downloads.With(ctx, t.ID(), manifest, func(readable *cache.Image) error {
		return docker.Receive(ctx, t.Ref, readable, dir.Path)
	})
}

// Has reports whether a Put of one manifest of an image would download nothing.
func (e Engine) Has(ctx context.Context, t target.Target, image, manifest *cache.Image) bool {
	if had, err := e.current(ctx, t); err == nil && (had.Preferred || had.Digest == image.Digest().String() && image.Children == nil) {
		return true
	}
	docker, err := e.Machine.Connect(ctx)
	return err == nil && docker.ID(ctx, manifest.Config.Digest.String())+docker.ID(ctx, manifest.Digest().String()) != ""
}

// Choose picks from an index: the platform that is asked for, else this machine's, else the first.
func Choose(image *cache.Image, platform string) (*cache.Image, error) {
	if platform != "" {
		return image.For(platform)
	}
	if own, err := image.For("linux/" + runtime.GOARCH); err == nil {
		return own, nil
	}
	return image.Manifests()[0], nil
}

// NameForOthers gives an image that is in the engine its target's local tags.
func (e Engine) NameForOthers(ctx context.Context, t target.Target) error {
	if t.LocalTags == nil {
		return nil
	}
	entry, err := e.current(ctx, t)
	if err != nil {
		return err
	}
	docker, _ := e.Machine.Connect(ctx) // It has just answered.
	for _, tag := range t.LocalTags {
		if err := docker.Tag(ctx, entry.Ref, tag); err != nil {
			return fmt.Errorf("tagging it %s: %w", tag, err)
		}
	}
	entry.LocalTags = t.LocalTags
	e.Machine.Index.Record(entry)
	return nil
}

// Nickname gives an image that is in the engine a short name too. If another project's image has that, it takes
// the one with prefix before it.
func (e Engine) Nickname(ctx context.Context, t target.Target, prefix string) error {
	entry, err := e.current(ctx, t)
	if err != nil {
		return err
	}
	docker, _ := e.Machine.Connect(ctx) // It has just answered.
	short := t.Name + ":" + cmp.Or(t.Variant, "latest")
	holder, err := idOf(ctx, docker, short)
	if err != nil || holder == entry.ImageID && entry.Short == short {
		return err
	}
	for _, other := range e.Machine.Index.All() {
		if other.Short == short && other.ImageID == holder && holder != entry.ImageID && other.Owner != "" && other.Owner != e.Machine.Owner(ctx) {
			e.Machine.Log.Infof("%s is another project's image, so this one is %s/%[1]s", short, prefix)
			short = prefix + "/" + short
		}
	}
	if err := docker.Tag(ctx, entry.Ref, short); err != nil {
		return err
	}
	entry.Short, entry.Owner = short, e.Machine.Owner(ctx)
	e.Machine.Index.Record(entry)
	return nil
}
