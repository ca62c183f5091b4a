package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/download"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

// Pull brings the named images, or all, into the engine, under their references and as NAME or NAME:VARIANT.
// It builds nothing. The results are those of the images that are there now.
func (r *Resolver) Pull(ctx context.Context, names ...string) ([]Result, error) {
	images, err := r.project.Images(ctx, names...)
	if err != nil {
		return nil, err
	}
	docker, err := r.site.Engine(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\nstart Docker, or take the image's files with `imgkey export`", err)
	}
	var results []Result
	var errs []error
	for _, image := range images {
		if digest, err := r.pull(ctx, docker, image); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", image.ID(), err))
		} else {
			results = append(results, resultOf(image, Hit, digest))
		}
	}
	return results, cmp.Or(context.Cause(ctx), errors.Join(errs...))
}

func (r *Resolver) pull(ctx context.Context, docker *engine.Engine, image *project.Image) (string, error) {
	unlock, err := r.lockKey(ctx, image)
	if err != nil {
		return "", err
	}
	defer unlock()
	m, err := r.obtain(ctx, image)
	if err != nil {
		return "", err
	}
	defer m.cleanUp()

	entry := index.Entry{Place: index.Engine, Ref: image.Ref.String(), Short: image.Name + ":" + cmp.Or(image.Variant, "latest"), Used: time.Now(), Meta: m.meta}
	entry.Meta.Key = image.Key // An image of the tree-hash step records none.
	var known index.Entry
	for _, other := range r.site.Index.Find(image.Key) {
		if other.Place == entry.Place && other.Ref == entry.Ref {
			known, entry.Digest = other, other.Digest
		}
	}
	had := docker.ID(ctx, entry.Ref)
	if m.packed != nil {
		entry.Digest = m.packed.Digest().String()
	}
	switch {
	case m.packed == nil:
		err = docker.Tag(ctx, m.engineImage, entry.Ref)
	// An index's digest does not tell which of its platforms the engine has.
	case had != "" && had == known.ImageID && entry.Digest == known.Digest && m.packed.Children == nil:
		r.log.Infof("%s: the engine has it already", image.ID())
	default:
		err = r.receive(ctx, docker, image, m)
	}
	if err == nil {
		err = docker.Tag(ctx, entry.Ref, entry.Short)
	}
	if err != nil {
		return "", err
	}
	if entry.ImageID = docker.ID(ctx, entry.Ref); entry.ImageID == known.ImageID && entry.Digest == known.Digest && entry.Short == known.Short {
		r.site.Index.Touch(known, entry.Used)
	} else {
		r.site.Index.Record(entry)
		docker.RemoveIfUntagged(ctx, had)
	}
	return cmp.Or(entry.Digest, entry.ImageID), nil
}

// obtain finds an image that must exist: in the registry if there is one, and else on this machine.
func (r *Resolver) obtain(ctx context.Context, image *project.Image) (*made, error) {
	if r.online() {
		packed, err := r.site.Registry.Get(ctx, image.Ref)
		if err == nil {
			m := newMade(Hit, packed.Meta())
			m.packed = packed
			return m, cache.CheckKey(image.Ref, m.meta.Key)
		} else if !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
	}
	if m := r.localCopy(ctx, image); m != nil {
		return m, nil
	}
	if stored, err := r.site.Store.Get(ctx, image.Ref); err == nil {
		if err := cache.CheckKey(image.Ref, stored.Meta().Key); err != nil {
			return nil, err
		}
	}
	if committed, err := r.project.ImageAt(ctx, "HEAD", image); r.project.Revision == "" && err == nil && committed.Key != image.Key {
		return nil, fault.Miss("there is no image for this checkout, because of edits that are not committed:\n  %s\n"+
			"take the commit's image with --at HEAD, or build this one with `imgkey resolve`",
			abridge(image.Inputs.Diff(committed.Inputs.SummaryLike(nil)), "\n  "))
	}
	return nil, fault.Miss("%s does not exist; %s\nbuild it with `imgkey resolve`, or take another commit's image with --at REV", image.Ref, r.whyMiss(ctx, image))
}

// platformOf picks from an index: the flag's platform, else this machine's, else the first.
func (r *Resolver) platformOf(packed *cache.Image) (*cache.Image, error) {
	if wanted := r.project.Flags.Platforms; len(wanted) == 1 && !strings.Contains(wanted[0], ",") {
		return packed.For(wanted[0])
	}
	if own, err := packed.For("linux/" + runtime.GOARCH); err == nil {
		return own, nil
	}
	return packed.Manifests()[0], nil
}

func (r *Resolver) receive(ctx context.Context, docker *engine.Engine, image *project.Image, m *made) error {
	manifest, err := r.platformOf(m.packed)
	if err != nil {
		return err
	}
	// An engine names an image by its config, or with containerd's store by its manifest.
	for _, id := range []string{manifest.Config.Digest.String(), manifest.Digest().String()} {
		if docker.ID(ctx, id) == id {
			r.log.Infof("%s: the engine has it already", image.ID())
			return docker.Tag(ctx, id, image.Ref.String())
		}
	}
	dir, err := r.scratchFor(m)
	if err != nil {
		return err
	}
	return r.withLayers(ctx, image, manifest, func(readable *cache.Image) error { return docker.Receive(ctx, image.Ref, readable, dir) })
}

// withLayers calls use with a manifest whose layers, if a registry has them, are downloaded as they are asked for.
// What has arrived is kept for the next run, unless use succeeds.
func (r *Resolver) withLayers(ctx context.Context, image *project.Image, manifest *cache.Image, use func(*cache.Image) error) error {
	if manifest.Config.Repo == "" {
		return use(manifest)
	}
	dir, err := claim(ctx, r.site.Path(site.Downloads, manifest.Digest().Hex))
	if err != nil {
		return err
	}
	defer dir.Release()
	started, progress := time.Now(), r.log.Progress("pulling "+image.ID())
	layers := download.Start(ctx, manifest, download.Options{Registry: r.site.Registry, Dir: dir.Path, Progress: progress})
	err = use(layers.Image)
	layers.Stop()
	if fetched, took := progress.End(), time.Since(started); err == nil {
		r.log.Infof("%s: fetched %s of its %s at %s, ready in %s", image.ID(), ui.Size(fetched), ui.Size(size(manifest)), progress.Rate(), took.Round(100*time.Millisecond))
		dir.Remove()
	}
	return err
}

// claim makes a folder if need be, and waits until no other process holds it.
func claim(ctx context.Context, path string) (*scratch.Dir, error) {
	for {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
		dir, claimed := scratch.Claim(path)
		if _, err := os.Stat(path); claimed && err == nil {
			return dir, nil
		}
		dir.Release()
		if err := proc.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
