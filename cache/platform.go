package cache

import (
	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// PlatformName spells a platform as keys do, in which linux/arm64/v8 is linux/arm64.
func PlatformName(platform v1.Platform) string {
	return platforms.Format(platforms.Normalize(platforms.Platform{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Variant:      platform.Variant,
	}))
}
