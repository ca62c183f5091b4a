package build

import (
	"context"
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

func findBuildctl(ctx context.Context, workDir, address string) (*BuildKit, error) {
	if _, err := exec.LookPath("buildctl"); err != nil {
		return nil, errors.New("BUILDKIT_HOST is set, and there is no buildctl on PATH to reach it with: " +
			"install that, which comes with BuildKit")
	}
	local := strings.HasPrefix(address, "unix://")
	// If the daemon does not answer, the build says so.
	described, _ := exec.CommandContext(ctx, "buildctl", "debug", "workers", "--verbose").Output()
	return &BuildKit{
		WorkDir:    workDir,
		OnThisHost: local,
		Lazy:       hasStargz(described),
		oneDaemon:  local,
		client:     buildctl,
	}, nil
}

// buildctlCommand spells out a request for BuildKit's own client.
func buildctlCommand(b *BuildKit, r Request) (commandLine, error) {
	options, err := frontendOptions(r)
	if err != nil {
		return nil, err
	}
	c := commandLine{"buildctl", "build", "--progress=plain", "--frontend=dockerfile.v0"}
	c.add("local", "context="+r.Context, "dockerfile="+r.Dir)
	for n, name := range slices.Sorted(maps.Keys(r.Contexts)) {
		id := filepath.Base(r.Dir) + "-context-" + strconv.Itoa(n)
		options["context:"+dockerctx.ContextName(name)] = c.lend(id, r.Contexts[name])
	}
	c.addPairs("opt", "", options)
	c.addPairs("opt", "build-arg:", r.Analysis.BuilderArgs)
	c.addPairs("opt", "label:", r.Settings.Labels)
	for _, attest := range r.Attest {
		kind, settings, _ := strings.Cut(strings.TrimPrefix(attest, "type="), ",")
		c.add("opt", "attest:"+kind+"="+settings)
	}
	if r.NoCache {
		c.add("no-cache", "true")
	}
	if r.Settings.Network == "host" {
		c.add("allow", "network.host")
	}
	c.add("allow", r.Settings.Allow...)
	c.add("secret", r.Settings.Secrets...)
	c.add("ssh", r.Settings.SSH...)
	c.add("import-cache", withType(r.Settings.CacheFrom)...)
	c.add("import-cache", withType(r.imports())...)
	c.add("export-cache", withType(r.Settings.CacheTo)...)
	if r.wantsInline() {
		c.add("export-cache", "type=inline")
	}
	c.add("output", b.output(r))
	c.add("metadata-file", r.path(metadataFile))
	return c, nil
}

// frontendOptions returns what docker's flags become for the Dockerfile frontend.
func frontendOptions(r Request) (map[string]string, error) {
	s := r.Settings
	var hosts []string
	for _, host := range s.AddHost {
		if !strings.Contains(host, "=") {
			host = strings.Replace(host, ":", "=", 1)
		}
		hosts = append(hosts, host)
	}
	options := map[string]string{
		"filename":                  dockerfile,
		"platform":                  r.Platform,
		"target":                    r.Target,
		"force-network-mode":        strings.TrimPrefix(s.Network, "default"),
		"ulimit":                    strings.Join(s.Ulimit, ","),
		"add-hosts":                 strings.Join(hosts, ","),
		"build-arg:BUILDKIT_SYNTAX": r.Frontend,
	}
	if !r.NoCache {
		options["no-cache"] = strings.Join(s.Uncached, ",")
	}
	if r.Pull {
		options["image-resolve-mode"] = "pull"
	}
	if s.ShmSize != "" {
		size, err := units.RAMInBytes(s.ShmSize)
		if err != nil {
			return nil, fmt.Errorf("shm-size: %w", err)
		}
		options["shm-size"] = strconv.FormatInt(size, 10)
	}
	maps.DeleteFunc(options, func(_, value string) bool { return value == "" })
	return options, nil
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

// withType spells out the caches that docker lets one name by a reference alone.
func withType(caches []string) []string {
	var spelled []string
	for _, cache := range caches {
		if !strings.Contains(cache, "=") {
			cache = "type=registry,ref=" + cache
		}
		spelled = append(spelled, cache)
	}
	return spelled
}
