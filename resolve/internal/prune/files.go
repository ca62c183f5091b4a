package prune

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
)

const (
	leavingName = "(leaving)"
	leftBehind  = "left by a run that was killed"
	// resumable is how long an interrupted download is worth keeping.
	resumable = 24 * time.Hour
)

// files returns the candidates in the cache folder that are not images.
func (p Pruner) files(ctx context.Context) []*candidate {
	pinned := map[string]bool{}
	for _, source := range p.Project.Lock.Sources {
		pinned[source.Commit] = true
	}
	var candidates []*candidate
	areas := []cachedir.Area{cachedir.Sources, cachedir.Digests, cachedir.Downloads, cachedir.Dropped, cachedir.Scratch}
	for _, area := range areas {
		entries, _ := os.ReadDir(p.Dir.Path(area)) // An area is made when it is first used.
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil {
				continue
			}
			c := p.file(area, p.Dir.Path(area, entry.Name()), info.ModTime())
			if area == cachedir.Sources && pinned[entry.Name()] {
				c.policy.Keep = neededHere
				c.Needed = true
			}
			candidates = append(candidates, c)
		}
	}
	for _, damaged := range []string{p.Dir.IndexFile() + ".damaged", p.Dir.Path(cachedir.Store, "index.json.damaged")} {
		if _, err := os.Stat(damaged); err == nil {
			c := p.file("cache", damaged, p.Now)
			c.policy.Drop = "it was set aside as damaged"
			candidates = append(candidates, c)
		}
	}
	if orphans := p.Store.Orphans(ctx, p.Now); len(orphans) > 0 {
		candidates = append(candidates, &candidate{
			Item:   Item{Name: leavingName, Ref: p.Dir.Path(cachedir.Store, "blobs"), Place: string(cachedir.Store)},
			policy: retention.Item{Parts: orphans, Drop: "no image needs these blobs"},
			remove: func(context.Context) error { return nil }, // The sweep at the end does.
		})
	}
	return candidates
}

func (p Pruner) file(area cachedir.Area, path string, used time.Time) *candidate {
	c := &candidate{
		Item: Item{Name: "(" + string(area) + ")", Ref: path, Place: string(area), LastUsed: used},
		policy: retention.Item{
			Time:       used,
			Parts:      map[string]int64{path: diskUsage(path)},
			LimitsOnly: area != cachedir.Sources,
		},
		remove: func(context.Context) error {
			release, free := p.takeFile(area, path)
			defer release()
			if !free {
				return errChanged
			}
			return os.RemoveAll(path)
		},
	}
	release, free := p.takeFile(area, path)
	release()
	switch {
	case !free:
		c.keep("in use")
	case area == cachedir.Scratch || area == cachedir.Downloads && p.Now.Sub(used) > resumable:
		c.Name = leavingName
		c.policy.Drop = leftBehind
	}
	return c
}

// takeFile gets the lock that a user of the path would hold.
func (p Pruner) takeFile(area cachedir.Area, path string) (release func(), free bool) {
	if area == cachedir.Sources {
		return scratch.TryLock(p.Dir.SourceLock(filepath.Base(path)))
	}
	dir, free := scratch.Claim(path)
	return dir.Release, free
}

func diskUsage(path string) int64 {
	var size int64
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // What vanishes meanwhile has no size.
	})
	return size
}
