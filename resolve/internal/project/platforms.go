package project

import (
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// DefaultPlatform is the same on every host, so that a laptop finds CI's image.
const DefaultPlatform = "linux/amd64"

// NormalPlatform returns the one spelling of a platform.
func NormalPlatform(spelled string) (string, error) {
	list, err := normalPlatforms([]config.Text{{Value: spelled}})
	if err != nil {
		return "", err
	}
	if len(list) > 1 {
		return "", fault.Invalid("%q is more than one platform: name one", spelled)
	}
	return list[0], nil
}

// exists reports whether there are containers for a platform. The library takes any two words for one.
func exists(platform platforms.Platform) bool {
	systems := "linux windows darwin freebsd netbsd openbsd dragonfly illumos solaris aix android js wasi wasip1 wasip2"
	architectures := "386 amd64 arm arm64 loong64 mips mipsle mips64 mips64le " +
		"ppc64 ppc64le riscv64 s390x sparc64 wasm wasm32"
	return slices.Contains(strings.Fields(systems), platform.OS) &&
		slices.Contains(strings.Fields(architectures), platform.Architecture)
}

func normalPlatforms(texts []config.Text) ([]string, error) {
	var list []string
	for _, text := range texts {
		for spelled := range strings.SplitSeq(text.Value, ",") {
			spelled = strings.TrimSpace(spelled)
			if spelled == "local" { // buildx's word for this machine's.
				spelled = runtime.GOARCH
			}
			if !strings.Contains(spelled, "/") {
				spelled = "linux/" + spelled // Otherwise the library fills in this host's system.
			}
			platform, err := platforms.Parse(spelled)
			if err != nil || !exists(platforms.Normalize(platform)) {
				return nil, text.Errorf("%q is not a platform such as linux/amd64 or linux/arm64", text.Value)
			}
			list = append(list, platforms.Format(platforms.Normalize(platform)))
		}
	}
	if list == nil {
		return []string{DefaultPlatform}, nil
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}
