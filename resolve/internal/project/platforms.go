package project

import (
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

func normalPlatforms(texts []config.Text) ([]string, error) {
	var list []string
	for _, text := range texts {
		for spelled := range strings.SplitSeq(text.Value, ",") {
			spelled = strings.TrimSpace(spelled)
			if !strings.Contains(spelled, "/") {
				spelled = "linux/" + spelled // Otherwise the library fills in this host's system.
			}
			platform, err := platforms.Parse(spelled)
			if err != nil {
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
