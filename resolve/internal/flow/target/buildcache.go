package target

// BuildCache says what a miss takes from earlier builds, and what it publishes for later ones. It is outside the key.
type BuildCache struct {
	Mode CacheMode
	// MountLimit is the most bytes that are kept of each cache mount.
	MountLimit int64
}

// CacheMode is a value of `build-cache`.
type CacheMode string

// The modes.
const (
	// CacheOff leaves all to the builder's own cache.
	CacheOff CacheMode = "off"
	// CacheUnasked is the default for a delta, whose steps would take layers that the image does not show.
	CacheUnasked CacheMode = ""
	// CacheSteps reuses the steps of earlier images.
	CacheSteps CacheMode = "steps"
	// CacheAll adds the earlier stages and the cache mounts.
	CacheAll CacheMode = "all"
)

// SharesSteps reports whether steps go from one machine to another.
func (c BuildCache) SharesSteps() bool { return c.Mode == CacheSteps || c.Mode == CacheAll }
