package place

import (
	"context"
	"os"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/download"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// Downloads fetches layers in parallel ranges, and resumes what an earlier run began.
type Downloads struct {
	Client *registry.Client
	Dir    cachedir.Dir
	Log    *ui.Log
}

// With calls use with a manifest whose layers, if a registry has them, are downloaded as they are asked for.
// What has arrived is kept for the next run, unless use succeeds.
func (d Downloads) With(ctx context.Context, name string, manifest *cache.Image, use func(*cache.Image) error) error {
	if manifest.Config.Repo == "" {
		return use(manifest)
	}
	dir, err := claim(ctx, d.Dir.Path(cachedir.Downloads, manifest.Digest().Hex))
	if err != nil {
		return err
	}
	defer dir.Release()

	started := time.Now()
	progress := d.Log.Progress("pulling " + name)
	layers := download.Start(ctx, manifest, download.Options{Registry: d.Client, Dir: dir.Path, Progress: progress})
	err = use(layers.Image)
	layers.Stop()
	fetched := progress.End()
	if err != nil {
		return err
	}
	d.Log.Infof("%s: fetched %s of its %s at %s, ready in %s",
		name, ui.Size(fetched), ui.Size(manifest.Size()), progress.Rate(), time.Since(started).Round(100*time.Millisecond))
	dir.Remove()
	return nil
}

// claim makes a folder if need be, and waits until no other process holds it.
func claim(ctx context.Context, path string) (*scratch.Dir, error) {
	for {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
		dir, claimed := scratch.Claim(path)
		_, err := os.Stat(path) // Its last holder may have just removed it.
		if claimed && err == nil {
			return dir, nil
		}
		dir.Release()
		if err := proc.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
