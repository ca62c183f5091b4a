package build

import (
	"maps"
	"slices"
	"strings"
)

// commandLine joins each value to its flag, so that none can pass for a flag itself.
type commandLine []string

func (c *commandLine) add(flag string, values ...string) {
	for _, value := range values {
		if value != "" {
			*c = append(*c, "--"+flag+"="+value)
		}
	}
}

func (c *commandLine) addPairs(flag, prefix string, pairs map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		c.add(flag, prefix+name+"="+pairs[name])
	}
}

func (c *commandLine) addIf(on bool, flag, value string) {
	if on {
		c.add(flag, value)
	}
}

// addShared adds the flags that docker and Podman spell alike.
func (c *commandLine) addShared(r Request) {
	c.add("file", r.path(dockerfile))
	c.add("platform", r.Platform)
	c.add("target", r.Target)
	c.addPairs("build-arg", "", r.Analysis.BuilderArgs)
	c.addPairs("build-context", "", r.Contexts)
	c.addPairs("label", "", r.Settings.Labels)
	c.add("secret", r.Settings.Secrets...)
	c.add("ssh", r.Settings.SSH...)
	c.add("network", r.Settings.Network)
	c.add("shm-size", r.Settings.ShmSize)
	c.add("add-host", r.Settings.AddHost...)
	c.add("ulimit", r.Settings.Ulimit...)
}

//nolint:unparam // The other clients refuse some settings, and docker takes them all.
func dockerCommand(b *BuildKit, r Request) ([]string, error) {
	c := commandLine{"docker", "build"}
	if b.buildx {
		c = commandLine{"docker", "buildx", "build"}
		c.add("output", b.output(r))
	}
	c.add("progress", "plain")
	c.addShared(r)
	c.addIf(r.Frontend != "" && r.Analysis.BuilderArgs["BUILDKIT_SYNTAX"] == "", "build-arg", "BUILDKIT_SYNTAX="+r.Frontend)
	c.add("attest", r.Attest...)
	c.add("allow", r.Settings.Allow...)
	c.add("cache-to", r.Settings.CacheTo...)
	c.add("cache-from", r.Settings.CacheFrom...)
	c.addIf(r.NoCache, "no-cache", "true")
	c.addIf(!r.NoCache, "no-cache-filter", strings.Join(r.Settings.Uncached, ","))
	c.addIf(r.Pull, "pull", "true")
	c.addIf(b.InEngine, "tag", r.Tag)
	c.addIf(!b.InEngine && r.Push != nil, "metadata-file", r.path(metadataFile))
	return append(c, r.Context), nil
}
