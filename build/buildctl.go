package build

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/imgkey/imgkey/dockerctx"
)

func findBuildctl(workDir, address string) (*BuildKit, error) {
	if _, err := exec.LookPath("buildctl"); err != nil {
		return nil, errors.New("BUILDKIT_HOST is set, and there is no buildctl on PATH to reach it with: install that, which comes with BuildKit")
	}
	local := strings.HasPrefix(address, "unix://")
	return &BuildKit{WorkDir: workDir, OnThisHost: local, oneDaemon: local, client: buildctl}, nil
}

func buildctlCommand(b *BuildKit, r Request) ([]string, error) {
	c, s := commandLine{"buildctl", "build", "--progress=plain", "--frontend=dockerfile.v0"}, r.Settings
	c.add("local", "context="+r.Context, "dockerfile="+r.Dir)
	options := map[string]string{
		"filename": dockerfile, "platform": r.Platform, "target": r.Target, "force-network-mode": strings.TrimPrefix(s.Network, "default"),
		"ulimit": strings.Join(s.Ulimit, ","), "build-arg:BUILDKIT_SYNTAX": r.Frontend, "no-cache": strings.Join(s.Uncached, ","),
	}
	for _, host := range s.AddHost {
		if !strings.Contains(host, "=") {
			host = strings.Replace(host, ":", "=", 1)
		}
		options["add-hosts"] = strings.TrimPrefix(options["add-hosts"]+","+host, ",")
	}
	if s.ShmSize != "" {
		size, err := units.RAMInBytes(s.ShmSize)
		if err != nil {
			return nil, fmt.Errorf("shm-size: %w", err)
		}
		options["shm-size"] = strconv.FormatInt(size, 10)
	}
	for n, name := range slices.Sorted(maps.Keys(r.Contexts)) {
		options["context:"+dockerctx.ContextName(name)] = c.lend(filepath.Base(r.Dir)+"-context-"+strconv.Itoa(n), r.Contexts[name])
	}
	if r.NoCache {
		delete(options, "no-cache")
	}
	maps.DeleteFunc(options, func(_, value string) bool { return value == "" })
	c.addPairs("opt", "", options)
	c.addPairs("opt", "build-arg:", r.Analysis.BuilderArgs)
	c.addPairs("opt", "label:", s.Labels)
	for _, attest := range r.Attest {
		kind, settings, _ := strings.Cut(strings.TrimPrefix(attest, "type="), ",")
		c.add("opt", "attest:"+kind+"="+settings)
	}
	c.addIf(r.Pull, "opt", "image-resolve-mode=pull")
	c.addIf(r.NoCache, "no-cache", "true")
	c.addIf(s.Network == "host", "allow", "network.host")
	c.add("allow", s.Allow...)
	c.add("secret", s.Secrets...)
	c.add("ssh", s.SSH...)
	c.add("import-cache", typed(s.CacheFrom)...)
	c.add("export-cache", typed(s.CacheTo)...)
	c.add("output", b.output(r))
	c.add("metadata-file", r.path(metadataFile))
	return c, nil
}

// lend returns what the daemon calls a named context, and offers it what it needs of this machine under id.
func (c *commandLine) lend(id, context string) string {
	if layout, ok := strings.CutPrefix(context, "oci-layout://"); ok {
		at := strings.LastIndexByte(layout, '@')
		c.add("oci-layout", id+"="+layout[:at])
		return "oci-layout://" + id + layout[at:]
	}
	if strings.Contains(context, "://") {
		return context
	}
	c.add("local", id+"="+context)
	return "local:" + id
}

// typed spells out a cache that docker lets one name by its reference alone.
func typed(caches []string) (spelled []string) {
	for _, cache := range caches {
		if !strings.Contains(cache, "=") {
			cache = "type=registry,ref=" + cache
		}
		spelled = append(spelled, cache)
	}
	return spelled
}
