package place

import (
	"cmp"
	"context"
	"errors"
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
	if err != nil {
		return index.Entry{}, err
	}
	if id == "" {
		return index.Entry{}, cache.ErrNotFound
	}
	for _, holding := range []target.Target{t, t.Holding("")} {
		if entry, ok := e.Machine.entry(index.Engine, holding); ok && entry.ImageID == id {
			return entry, nil
		}
	}
	return index.Entry{}, cache.ErrNotFound
}

// Stat implements flow.Lookup.
func (e Engine) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	entry, err := e.current(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	e.Machine.Index.Touch(entry, time.Now())
	return foundAt(entry), t.CheckArgs(entry.Meta)
}

// Get implements flow.Source.
func (e Engine) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	entries := e.Machine.entries(index.Engine, t)
	if keyless, ok := e.Machine.entry(index.Engine, t.Holding("")); ok {
		entries = append(entries, keyless)
	}
	return target.First(entries, func(entry index.Entry) (artifact.Artifact, error) {
		docker, err := e.Machine.Connect(ctx)
		if errors.Is(err, engine.ErrAbsent) {
			return nil, cache.ErrNotFound
		}
		if err != nil {
			return nil, err
		}
		details, err := docker.Inspect(ctx, entry.ImageID)
		if err != nil {
			return nil, err
		}
		return &artifact.Built{
			Record:      entry.Meta,
			Content:     artifact.InEngine{Engine: docker, Image: details.ID},
			Dir:         e.Machine.Dir,
			Compression: t.Packing.Compression,
		}, nil
	})
}

// Put implements flow.Place. Of an index it takes one platform.
func (e Engine) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return flow.Found{}, err
	}
	had, err := e.current(ctx, t)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return flow.Found{}, err
	}
	if had.Preferred && had.Meta.BuildTime().After(a.Meta().BuildTime()) {
		e.Machine.Log.Warnf("%s: keeping the image that --force built here %s ago, and not the published one: "+
			"`docker rmi %s` drops it", t, ui.Age(had.Meta.BuildTime()), t.Ref)
		return foundAt(had), nil
	}
	replaced, err := idOf(ctx, docker, t.Ref.String())
	if err != nil {
		return flow.Found{}, err
	}

	entry := index.Entry{
		Place:     index.Engine,
		Ref:       t.Ref.String(),
		Short:     had.Short,
		LocalTags: had.LocalTags,
		Used:      time.Now(),
		Meta:      a.Meta(),
		Preferred: mode == flow.Replace,
	}
	entry.Digest, err = e.bring(ctx, docker, t, a, had)
	if err != nil {
		return flow.Found{}, err
	}
	entry.ImageID, err = idOf(ctx, docker, entry.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	if isSameImage(entry, had) {
		e.Machine.Index.Touch(had, entry.Used)
		return foundAt(had), nil
	}

	entry.Owner = e.Machine.Owner(ctx)
	e.Machine.Index.Record(entry)
	if err := moveNames(ctx, docker, entry, replaced); err != nil {
		return flow.Found{}, err
	}
	if err := e.replaceStubs(ctx, docker, entry); err != nil {
		return flow.Found{}, err
	}
	docker.RemoveIfUntagged(ctx, replaced)
	found := foundAt(entry)
	found.New = true
	return found, nil
}

func isSameImage(entry, had index.Entry) bool {
	sameDigest := entry.Digest == "" || entry.Digest == had.Digest
	return entry.ImageID == had.ImageID && sameDigest && entry.Meta.Built.Equal(had.Meta.Built)
}

// bring gives the target's reference to the artifact's image, and returns its manifest's digest if it has one.
func (e Engine) bring(
	ctx context.Context, docker *engine.Engine, t target.Target, a artifact.Artifact, had index.Entry,
) (string, error) {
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
	digest := image.Digest().String()
	for _, id := range possibleIDs(image, manifest, had) {
		known, err := idOf(ctx, docker, id)
		if err != nil {
			return "", err
		}
		if known == id {
			e.Machine.Log.Infof("%s: the engine has it already", t)
			return digest, docker.Tag(ctx, id, t.Ref.String())
		}
	}

	dir, err := e.Machine.Dir.NewScratch()
	if err != nil {
		return "", err
	}
	defer dir.Remove()
	downloads := e.Machine.Downloads
	downloads.Begun = e.Machine.Begun
	return digest, downloads.With(ctx, t.ID(), manifest, func(readable *cache.Image, progress *ui.Progress) error {
		return docker.Receive(ctx, t.Ref, readable, dir.Path, progress.BesidesDone)
	})
}

// possibleIDs returns what the engine would call one manifest of an image. It names an image by its config, or with
// containerd's store by its manifest. An index's digest does not tell which platform it has.
func possibleIDs(image, manifest *cache.Image, had index.Entry) []string {
	if image.Children == nil && image.Digest().String() == had.Digest {
		return []string{had.ImageID}
	}
	return []string{manifest.Config.Digest.String(), manifest.Digest().String()}
}

// Has reports whether a Put of one manifest of an image would download nothing.
func (e Engine) Has(ctx context.Context, t target.Target, image, manifest *cache.Image) bool {
	docker, err := e.Machine.Connect(ctx)
	if err != nil {
		return false
	}
	had, _ := e.current(ctx, t) // It is empty if there is none.
	if had.Preferred {
		return true
	}
	for _, id := range possibleIDs(image, manifest, had) {
		if docker.ID(ctx, id) != "" {
			return true
		}
	}
	return false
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
