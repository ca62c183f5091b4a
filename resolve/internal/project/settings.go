package project

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// builderSettings returns all that a builder is told beside the key. Only a build pays for finding it out.
func (p *Project) builderSettings(ctx context.Context, image *cell) (build.Settings, error) {
	spec := image.spec
	labels, err := p.renderLabels(spec.Labels, p.tagData(ctx, image))
	if err != nil {
		return build.Settings{}, err
	}
	settings := build.Settings{
		Secrets:   values(spec.Secrets),
		SSH:       values(spec.SSH),
		CacheFrom: values(spec.CacheFrom),
		CacheTo:   values(spec.CacheTo),
		Network:   spec.Network.Value,
		ShmSize:   spec.ShmSize.Value,
		Allow:     values(spec.Allow),
		AddHost:   values(spec.AddHost),
		Ulimit:    values(spec.Ulimit),
		Labels:    labels,
	}
	if uncached := values(spec.NoCache); slices.Contains(uncached, config.AllStages) {
		settings.NoCache = true
	} else {
		settings.Uncached = uncached
	}
	if read := p.adopted.images[image.Name].Credentials; read != nil {
		credentials, err := read(ctx)
		if err != nil {
			return build.Settings{}, err
		}
		settings.Secrets = append(credentials.Secrets, settings.Secrets...)
		settings.SSH = append(credentials.SSH, settings.SSH...)
		settings.Env = credentials.Env
	}
	return settings, nil
}

// attestations returns the values of BuildKit's --attest.
func attestations(spec config.Image) ([]string, error) {
	var all []string
	for _, kind := range []struct {
		name    string
		setting config.Text
	}{{"sbom", spec.SBOM}, {"provenance", spec.Provenance}} {
		if strings.Contains(kind.setting.Value, "=") {
			all = append(all, "type="+kind.name+","+kind.setting.Value)
			continue
		}
		on, err := kind.setting.Switch(kind.name)
		if err != nil {
			return nil, fmt.Errorf("%w, or BuildKit's options such as mode=max", err)
		}
		if on {
			all = append(all, "type="+kind.name)
		}
	}
	return all, nil
}

// defaultMountLimit is twice ccache's own default.
const defaultMountLimit = 10_000_000_000

func buildCache(spec config.Image) (target.BuildCache, error) {
	mode := target.CacheMode(spec.BuildCache.Value)
	switch mode {
	case target.CacheOff, target.CacheSteps, target.CacheAll:
	case target.CacheUnasked:
		if spec.Layers.Value != "delta" {
			mode = target.CacheSteps
		}
	default:
		return target.BuildCache{}, spec.BuildCache.Errorf("build-cache is %q: it takes steps, all or off", mode)
	}
	if spec.Script.Value != "" {
		mode = target.CacheOff // A script calls its builder itself.
	}
	limit, err := spec.CacheMountSize.Size("cache-mount-size")
	return target.BuildCache{Mode: mode, MountLimit: cmp.Or(limit, defaultMountLimit)}, err
}

func (p *Project) packing(spec config.Image) (target.Packing, error) {
	compression := cache.Compression(spec.Compression.Value)
	lazy, err := lazyFormat(spec.Lazy)
	switch {
	case err != nil:
		return target.Packing{}, err
	case lazy != "" && compression == cache.Gzip:
		return target.Packing{}, spec.Lazy.Errorf(
			"a lazy image is compressed with zstd: leave out `compression: gzip`, or `lazy`")
	case !slices.Contains([]cache.Compression{"", cache.Gzip, cache.Zstd}, compression):
		return target.Packing{}, spec.Compression.Errorf("compression is %q: it takes zstd or gzip", compression)
	case !slices.Contains([]string{"", "delta", "as-built"}, spec.Layers.Value):
		return target.Packing{}, spec.Layers.Errorf("layers is %q: it takes delta or as-built", spec.Layers.Value)
	}

	// The readers of a tree-hash tag may have any engine, unless the caller has asked for lazy layers.
	treeTagged := p.KeyMode == GitTreeKeys || p.TreeTags
	legacy := treeTagged
	if p.Flags.Lazy && compression != cache.Gzip {
		legacy = false
		lazy = cmp.Or(lazy, chunked.Podman)
	}
	// Who has described a Dockerfile to imgkey has read that zstd needs Docker 23. Other users' engines may be any.
	described := p.Configured() && p.ConfigFile != "" && spec.Script.Value == ""
	switch {
	case legacy:
		compression = cache.Gzip
		lazy = ""
	case compression != "":
	case lazy != "" || described:
		compression = cache.Zstd
	default:
		compression = cache.Gzip
	}
	return target.Packing{
		Compression: compression,
		Delta:       spec.Layers.Value == "delta",
		Lazy:        lazy,
		TreeTagged:  treeTagged,
		Legacy:      legacy,
	}, nil
}

func lazyFormat(setting config.Text) (chunked.Format, error) {
	switch strings.ToLower(setting.Value) {
	case "", "false":
		return "", nil
	case "true":
		return chunked.Podman, nil
	case "stargz":
		return chunked.Stargz, nil
	default:
		return "", setting.Errorf("lazy is %q: it takes true, stargz or false", setting.Value)
	}
}

// values drops the empty texts, so that a template can leave an entry out.
func values(texts []config.Text) []string {
	var list []string
	for _, text := range texts {
		if text.Value != "" {
			list = append(list, text.Value)
		}
	}
	return list
}

// texts is for values that come from flags, and so have no line.
func texts(values []string) []config.Text {
	var list []config.Text
	for _, value := range values {
		list = append(list, config.Text{Value: value})
	}
	return list
}
