package build

import (
	"encoding/csv"
	"maps"
	"slices"
	"strings"
)

// commandLine joins each value to its flag, so that none can pass for a flag itself.
type commandLine []string

// add leaves out empty values.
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

// csvLine joins the fields of a flag such as --output.
func csvLine(fields ...string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder takes any write.
	return strings.TrimSuffix(line.String(), "\n")
}
