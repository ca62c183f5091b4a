package toolfiles

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// parentPrefix starts a named context that is another target.
const parentPrefix = "target:"

// target is one build, in bake's JSON. It has each setting that imgkey honours, or that has no bearing on the image.
type target struct {
	Context       string            `json:"context,omitempty"`
	Contexts      map[string]string `json:"contexts,omitempty"`
	Dockerfile    string            `json:"dockerfile,omitempty"`
	Inline        string            `json:"dockerfile-inline,omitempty"`
	Target        string            `json:"target,omitempty"`
	Args          map[string]string `json:"args,omitempty"`
	Platforms     []string          `json:"platforms,omitempty"`
	Tags          []string          `json:"tags,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Annotations   []string          `json:"annotations,omitempty"`
	Network       string            `json:"network,omitempty"`
	ShmSize       string            `json:"shm-size,omitempty"`
	Ulimits       []string          `json:"ulimits,omitempty"`
	Entitlements  []string          `json:"entitlements,omitempty"`
	ExtraHosts    map[string]string `json:"extra-hosts,omitempty"`
	NoCache       bool              `json:"no-cache,omitempty"`
	NoCacheFilter []string          `json:"no-cache-filter,omitempty"`
	Call          string            `json:"call,omitempty"`
	CacheFrom     flagValues        `json:"cache-from,omitempty"`
	CacheTo       flagValues        `json:"cache-to,omitempty"`
	Output        flagValues        `json:"output,omitempty"`
	Attest        flagValues        `json:"attest,omitempty"`
	Secrets       flagValues        `json:"secret,omitempty"`
	SSH           agents            `json:"ssh,omitempty"`
	Pull          json.RawMessage   `json:"pull,omitempty"`
	Description   json.RawMessage   `json:"description,omitempty"`
	Resources     json.RawMessage   `json:"resources,omitempty"`

	refused error
}

func (t *target) parents() []string {
	var parents []string
	for _, context := range t.Contexts {
		if parent, linked := strings.CutPrefix(context, parentPrefix); linked {
			parents = append(parents, parent)
		}
	}
	return parents
}

// passDownPlatforms gives a parent that names no platform those of its children, as bake does.
func passDownPlatforms(targets map[string]*target) {
	inherits := map[string]bool{}
	for name, t := range targets {
		inherits[name] = t.Platforms == nil
	}
	var passOn func(child *target, platform string)
	passOn = func(child *target, platform string) {
		for _, name := range child.parents() {
			if parent := targets[name]; inherits[name] && !slices.Contains(parent.Platforms, platform) {
				parent.Platforms = append(parent.Platforms, platform)
				passOn(parent, platform)
			}
		}
	}
	for _, t := range targets {
		for _, platform := range t.Platforms {
			passOn(t, platform)
		}
	}
}

func isRemote(context string) bool {
	if strings.HasPrefix(context, "cwd://") {
		return false
	}
	return strings.Contains(context, "://") || strings.HasPrefix(context, "git@")
}

// image describes the target as imgkey.yaml would. Its paths start at dir.
func (t *target) image(name, dir string) Image {
	image := Image{Name: nameOf(name), Refused: t.refused}
	image.Image = config.Image{
		Context:          text(from(dir, t.Context)),
		Dockerfile:       text(t.dockerfilePath(dir)),
		DockerfileInline: text(t.Inline),
		Target:           text(t.Target),
		Args:             textMap(t.Args),
		Platforms:        texts(t.Platforms...),
		Contexts:         t.contexts(dir),
		LocalTags:        texts(t.Tags...),
		Labels:           textMap(t.Labels),
		Annotations:      map[string]config.Text{},
		Network:          text(t.Network),
		ShmSize:          text(t.ShmSize),
		Ulimit:           texts(t.Ulimits...),
		Allow:            texts(t.Entitlements...),
		CacheFrom:        texts(t.CacheFrom...),
		CacheTo:          texts(t.CacheTo...),
		NoCache:          texts(t.NoCacheFilter...),
		SBOM:             text(t.attestation("sbom")),
		Provenance:       text(t.attestation("provenance")),
	}
	if t.NoCache {
		image.NoCache = texts(config.AllStages)
	}
	for _, host := range slices.Sorted(maps.Keys(t.ExtraHosts)) {
		image.AddHost = append(image.AddHost, text(host+":"+t.ExtraHosts[host]))
	}
	for _, annotation := range t.Annotations {
		key, value, _ := strings.Cut(annotation, "=")
		image.Annotations[key[strings.LastIndexByte(key, ':')+1:]] = text(value) // Less its level, since it goes on all.
	}
	if isRemote(t.Context) {
		image.Refused = fault.Invalid("the target %s has the context %s, which is not in this checkout: "+
			"check it out, or build it with bake", name, fault.Redact(t.Context))
	}
	image.Refused = cmp.Or(image.Refused, t.applyOutputs(name, &image.Image))
	return image
}

func (t *target) dockerfilePath(dir string) string {
	switch {
	case t.Inline != "":
		return ""
	case strings.HasPrefix(t.Dockerfile, "cwd://"):
		return from(dir, t.Dockerfile)
	default:
		return from(from(dir, t.Context), t.Dockerfile)
	}
}

func (t *target) contexts(dir string) map[string]config.Text {
	contexts := map[string]config.Text{}
	for alias, value := range t.Contexts {
		if parent, linked := strings.CutPrefix(value, parentPrefix); linked {
			value = "image:" + nameOf(parent)
		} else if !isRemote(value) {
			value = from(dir, value)
		}
		contexts[alias] = text(value)
	}
	return contexts
}

// attestation returns the options of one kind, or "true" if it has none, or "" if it is not asked for.
func (t *target) attestation(kind string) string {
	for _, attest := range t.Attest {
		fields := splitFields(attest)
		if fields["type"] != kind || fields["disabled"] == "true" {
			continue
		}
		delete(fields, "type")
		delete(fields, "disabled")
		return cmp.Or(fields.String(), "true")
	}
	return ""
}
