package prune

import (
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

const buildCacheName = "(" + published.BuildCacheName + ")"

// branchCacheLife is how long a branch may rest, or a failed build wait for its next try, and keep its build cache.
const branchCacheLife = 7 * 24 * time.Hour

func (m *manifest) isBuildCache() bool {
	return len(m.tags) == 1 && cache.ParseTag(m.tags[0]).Kind == cache.CacheTag && (m.unfinished || m.belongs != nil)
}

// isLiveCache reports whether a later build may start from a build cache: that of the latest image of the main line or
// of a branch, or of the image that a rollback would make the latest.
func (j *judge) isLiveCache(m *manifest) bool {
	recent := j.Now.Sub(m.meta.Published) < branchCacheLife
	if m.unfinished {
		return recent
	}
	image := j.repo.manifests[m.belongs.Of]
	if image == nil {
		return false
	}
	for _, holder := range append(j.indexesOf[image.digest], image) {
		for _, tag := range holder.tags {
			kind := cache.ParseTag(tag).Kind
			if kind == cache.LastTag || kind == cache.BranchTag && recent {
				return true
			}
		}
		if j.Now.Sub(j.replacedAt(holder)) < j.needs.rules.replaced {
			return true
		}
	}
	// Its index may be about to be joined.
	return image.hasOnly(cache.PartTag) && j.indexesOf[image.digest] == nil && recent
}

// judgeBuildCache is for one that does not stay or go with its image.
func (j *judge) judgeBuildCache(c *candidate, m *manifest) {
	c.Name = buildCacheName
	switch {
	case !j.ownership.Covers(j.repo.image, m.meta) || !j.inScope(idOf(j.repo.image, m.meta.Variant)):
		c.leaveAlone()
	case j.isLiveCache(m):
		c.keep("the next try of a build that did not finish starts from it")
	default:
		c.policy.Drop = "no build starts from it any more"
	}
}
