package artifact

import "github.com/imgkey/imgkey/cache"

// Cache is what a build has left for later builds, beside its image.
type Cache struct {
	Meta      cache.Meta
	Manifests []*cache.Image
	// Published is set by the place that has attached it to the image.
	Published bool
}

// CacheOf returns nil for an artifact that has none.
func CacheOf(a Artifact) *Cache {
	if built, ok := a.(interface{ buildCache() *Cache }); ok {
		return built.buildCache()
	}
	return nil
}

func (b *Built) buildCache() *Cache { return b.Cache }
