package prune

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

const (
	leavingName = "(leaving)"
	leftBehind  = "left by a run that was killed"
	// resumable is how long an interrupted download is worth keeping.
	resumable = 24 * time.Hour
)

// files returns the candidates in the cache folder that are not images.
func (p Pruner) files(ctx context.Context) (candidates []*candidate) {
	pinned := map[string]bool{}
	for _, source := range p.Project.Lock.Sources {
		pinned[source.Commit] = true
	}
	for _, area := range []site.Area{site.Sources, site.Digests, site.Downloads, site.Dropped, site.Scratch} {
		entries, _ := os.ReadDir(p.Site.Path(area)) // An area is made when it is first used.
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil {
				continue
			}
			c := p.file(area, p.Site.Path(area, entry.Name()), info.ModTime())
			if area == site.Sources && pinned[entry.Name()] {
				c.policy.Keep, c.Needed = neededHere, true
			}
			candidates = append(candidates, c)
		}
	}
	for _, damaged := range []string{filepath.Join(p.Site.Dir, "index.db.damaged"), p.Site.Path(site.Store, "index.json.damaged")} {
		if _, err := os.Stat(damaged); err == nil {
			c := p.file("cache", damaged, p.Now)
			c.policy.Drop, candidates = "it was set aside as damaged", append(candidates, c)
		}
	}
	if orphans := p.Site.Store.Orphans(ctx, p.Now); len(orphans) > 0 {
		candidates = append(candidates, &candidate{
			Item:   Item{Name: leavingName, Ref: p.Site.Path(site.Store, "blobs"), Place: string(site.Store)},
			policy: retention.Item{Parts: orphans, Drop: "no image needs these blobs"},
			remove: func(context.Context) error { return nil }, // The sweep at the end does.
		})
	}
	return candidates
}

func (p Pruner) file(area site.Area, path string, used time.Time) *candidate {
	// take gets the lock that a user of the path would hold.
	take := func() (release func(), free bool) {
		if area == site.Sources {
			return scratch.TryLock(p.Site.SourceLock(filepath.Base(path)))
		}
		dir, free := scratch.Claim(path)
		return dir.Release, free
	}
	c := &candidate{
		Item:   Item{Name: "(" + string(area) + ")", Ref: path, Place: string(area), LastUsed: used},
		policy: retention.Item{Time: used, Parts: map[string]int64{path: diskUsage(path)}, LimitsOnly: area != site.Sources},
		remove: func(context.Context) error {
			release, free := take()
			defer release()
			if !free {
				return errChanged
			}
			return os.RemoveAll(path)
		},
	}
	release, free := take()
	switch release(); {
	case !free:
		c.policy.Keep = "in use"
	case area == site.Scratch || area == site.Downloads && p.Now.Sub(used) > resumable:
		c.Name, c.policy.Drop = leavingName, leftBehind
	}
	return c
}

func diskUsage(path string) (size int64) {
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
