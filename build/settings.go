package build

import (
	"slices"
	"strings"
)

// Settings are the options of `docker build` that are outside the key, spelled as it spells them.
type Settings struct {
	Secrets, SSH, CacheFrom, CacheTo []string
	Env                              []string // NAME=VALUE, for the secrets that name a variable which this process lacks
	Network, ShmSize                 string
	Allow, AddHost, Ulimit           []string
	Labels                           map[string]string
	NoCache                          bool
	Uncached                         []string // stages that are always built again
}

// WithoutRemoteCacheTo returns the settings with only those caches to write that stay on this machine.
func (s Settings) WithoutRemoteCacheTo() Settings {
	s.CacheTo = slices.DeleteFunc(slices.Clone(s.CacheTo), func(cache string) bool {
		kind := cacheType(cache)
		return kind != "inline" && kind != "local"
	})
	return s
}

// cacheType reads a value of --cache-to or --cache-from, in which a reference alone means a registry.
func cacheType(cache string) string {
	for field := range strings.SplitSeq(cache, ",") {
		if key, value, _ := strings.Cut(strings.Trim(field, `" `), "="); strings.EqualFold(key, "type") {
			return value
		}
	}
	return "registry"
}
