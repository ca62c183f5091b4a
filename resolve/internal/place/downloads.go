package place

import (
	"context"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/download"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// Downloads fetches layers in parallel ranges, and resumes what an earlier run began.
type Downloads struct {
	Client *registry.Client
	Dir    cachedir.Dir
	Begun  Completer // may be nil
	Log    *ui.Log
}

// A Completer returns a manifest with the same config, in which some layers come from what this machine has of them
// already. That manifest has another digest, so it is of use only to an engine.
type Completer func(context.Context, *cache.Image, *ui.Progress) (completed *cache.Image, release func(), err error)

// An Unpacker reads a manifest's layers, and may tell the display how far it is.
type Unpacker func(*cache.Image, *ui.Progress) error

// With calls use with a manifest whose layers, if a registry has them, are downloaded as they are asked for.
// What has arrived is kept for the next run, unless use succeeds.
func (d Downloads) With(ctx context.Context, name string, manifest *cache.Image, use Unpacker) error {
	if manifest.Config.Repo == "" {
		progress := d.Log.Progress("loading " + name)
		defer progress.End()
		progress.Besides("unpacking")
		return use(manifest, progress)
	}
	dir, err := scratch.Take(ctx, d.Dir.Path(cachedir.Downloads, manifest.Digest().Hex))
	if err != nil {
		return err
	}
	defer dir.Release()

	started := time.Now()
	progress := d.Log.Progress("pulling " + name)
	progress.Besides("unpacking")
	err = d.read(ctx, manifest, download.Options{Registry: d.Client, Dir: dir.Path, Progress: progress}, use)
	fetched := progress.End()
	if err != nil {
		return err
	}
	d.Log.Infof("%s: fetched %s of its %s at %s, ready in %s",
		name, ui.Size(fetched), ui.Size(manifest.Size()), progress.Rate(), time.Since(started).Round(100*time.Millisecond))
	dir.Remove()
	return nil
}

func (d Downloads) read(ctx context.Context, manifest *cache.Image, options download.Options, use Unpacker) error {
	if d.Begun != nil {
		completed, release, err := d.Begun(ctx, manifest, options.Progress)
		if err != nil {
			return err
		}
		defer release()
		manifest = completed
	}
	layers := download.Start(ctx, manifest, options)
	defer layers.Stop()
	return use(layers.Image, options.Progress)
}
