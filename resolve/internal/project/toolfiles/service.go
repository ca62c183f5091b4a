package toolfiles

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

// composeModel is what `compose config` prints, as far as it bears on a build.
type composeModel struct {
	Name     string
	Services map[string]service
	Secrets  map[string]struct{ File, Environment string }
}

type service struct {
	Image    string
	Platform string
	Build    *serviceBuild
}

type serviceBuild struct {
	Context       string
	Dockerfile    string
	Inline        string            `yaml:"dockerfile_inline"`
	Contexts      map[string]string `yaml:"additional_contexts"`
	Target        string
	Args          map[string]*string // nil for one that has no value
	Platforms     []string
	Tags          []string
	Labels        map[string]string
	Network       string
	ShmSize       string   `yaml:"shm_size"`
	ExtraHosts    []string `yaml:"extra_hosts"`
	Ulimits       map[string]ulimit
	Entitlements  []string
	Privileged    bool
	NoCache       bool     `yaml:"no_cache"`
	NoCacheFilter []string `yaml:"no_cache_filter"`
	CacheFrom     []string `yaml:"cache_from"`
	CacheTo       []string `yaml:"cache_to"`
	Provenance    string
	SBOM          string
	Secrets       []secretUse
	SSH           []string

	ForBake forBake `yaml:"x-bake"`

	// These have no bearing on the image.
	Pull      bool
	Isolation string
	// Others holds the extensions, and any setting that is newer than imgkey.
	Others map[string]yaml.Node `yaml:",inline"`
}

// forBake is the extension with which a compose file says more to bake. Whoever writes it builds with bake.
type forBake struct {
	Tags, Platforms, Output, Secret, SSH oneOrMore

	Contexts      map[string]string
	CacheFrom     oneOrMore `yaml:"cache-from"`
	CacheTo       oneOrMore `yaml:"cache-to"`
	NoCache       bool      `yaml:"no-cache"`
	NoCacheFilter oneOrMore `yaml:"no-cache-filter"`
}

func (x forBake) addTo(t *target) {
	t.Tags = append(t.Tags, x.Tags...)
	t.Platforms = append(t.Platforms, x.Platforms...)
	t.Output = append(t.Output, x.Output...)
	t.CacheFrom = append(t.CacheFrom, x.CacheFrom...)
	t.CacheTo = append(t.CacheTo, x.CacheTo...)
	t.NoCache = t.NoCache || x.NoCache
	t.NoCacheFilter = append(t.NoCacheFilter, x.NoCacheFilter...)
	maps.Copy(t.Contexts, x.Contexts)
}

type secretUse struct {
	Source, Target string
}

func (u secretUse) id() string {
	return cmp.Or(u.Target, u.Source)
}

type ulimit struct {
	Soft, Hard int
}

// UnmarshalYAML also takes one number for both limits.
func (u *ulimit) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		err := node.Decode(&u.Soft)
		u.Hard = u.Soft
		return err
	}
	type long ulimit
	return node.Decode((*long)(u))
}

// target returns what compose asks bake to build for a service.
func (s service) target(name, project, defaultPlatform string) *target {
	b := s.Build
	t := &target{
		Context:       b.Context,
		Dockerfile:    b.Dockerfile,
		Inline:        b.Inline,
		Target:        b.Target,
		Args:          map[string]string{},
		Contexts:      map[string]string{},
		ExtraHosts:    map[string]string{},
		Tags:          append(slices.Clone(b.Tags), cmp.Or(s.Image, project+"-"+strings.ToLower(name))),
		Labels:        b.Labels,
		Network:       b.Network,
		ShmSize:       b.ShmSize,
		Entitlements:  b.Entitlements,
		NoCache:       b.NoCache,
		NoCacheFilter: b.NoCacheFilter,
		CacheFrom:     b.CacheFrom,
		CacheTo:       b.CacheTo,
		Attest:        slices.Concat(attestation("provenance", b.Provenance), attestation("sbom", b.SBOM)),
	}
	for arg, value := range b.Args {
		if value != nil {
			t.Args[arg] = *value
		}
	}
	for alias, value := range b.Contexts {
		if parent, linked := strings.CutPrefix(value, "service:"); linked {
			value = parentPrefix + parent
		}
		t.Contexts[alias] = value
	}
	for _, entry := range b.ExtraHosts {
		host, address, _ := strings.Cut(entry, "=")
		t.ExtraHosts[host] = address
	}
	for _, limit := range slices.Sorted(maps.Keys(b.Ulimits)) {
		t.Ulimits = append(t.Ulimits, fmt.Sprintf("%s=%d:%d", limit, b.Ulimits[limit].Soft, b.Ulimits[limit].Hard))
	}
	if b.Privileged {
		t.Entitlements = append(t.Entitlements, "security.insecure")
	}
	t.Platforms, t.refused = s.platforms(name, defaultPlatform)
	t.refused = cmp.Or(t.refused, b.refuseOthers(name))
	b.ForBake.addTo(t)
	return t
}

func (s service) platforms(name, defaultPlatform string) ([]string, error) {
	platform := cmp.Or(s.Platform, defaultPlatform)
	switch {
	case platform == "":
		return s.Build.Platforms, nil
	case len(s.Build.Platforms) == 0:
		return []string{platform}, nil
	case slices.Contains(s.Build.Platforms, platform):
		return s.Build.Platforms, nil
	default:
		return nil, fault.Invalid("the service %s runs on %s, which is not among its build.platforms: "+
			"correct those, or its `platform`, or %s", name, platform, defaultPlatformVariable)
	}
}

func (b *serviceBuild) refuseOthers(service string) error {
	for _, setting := range slices.Sorted(maps.Keys(b.Others)) {
		if !strings.HasPrefix(setting, "x-") {
			return fault.Invalid("the service %s sets `build.%s`, which imgkey cannot honour: "+
				"build that service with compose", service, setting)
		}
	}
	return nil
}

// agents returns the values of --ssh. compose prints each as "ID" or "ID: PATH".
func (b *serviceBuild) agents() []string {
	var agents []string
	for _, agent := range b.SSH {
		agents = append(agents, strings.Replace(agent, ": ", "=", 1))
	}
	return agents
}

// attestation reads a setting that is true, false, or the options.
func attestation(kind, setting string) flagValues {
	wanted, err := strconv.ParseBool(setting)
	switch {
	case setting == "", err == nil && !wanted:
		return nil
	case err == nil:
		return flagValues{"type=" + kind}
	default:
		return flagValues{"type=" + kind + "," + setting}
	}
}
