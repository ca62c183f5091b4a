package toolfiles

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// bakeTarget has each setting that imgkey honours, or that has no bearing on the image. Any other is refused.
type bakeTarget struct {
	Context       string            `json:"context"`
	Contexts      map[string]string `json:"contexts"`
	Dockerfile    string            `json:"dockerfile"`
	Inline        string            `json:"dockerfile-inline"`
	Target        string            `json:"target"`
	Args          map[string]string `json:"args"`
	Platforms     []string          `json:"platforms"`
	Tags          []string          `json:"tags"`
	Labels        map[string]string `json:"labels"`
	Annotations   []string          `json:"annotations"`
	Network       string            `json:"network"`
	ShmSize       string            `json:"shm-size"`
	Ulimits       []string          `json:"ulimits"`
	Entitlements  []string          `json:"entitlements"`
	ExtraHosts    map[string]string `json:"extra-hosts"`
	NoCache       bool              `json:"no-cache"`
	NoCacheFilter []string          `json:"no-cache-filter"`
	Call          string            `json:"call"`
	CacheFrom     json.RawMessage   `json:"cache-from"`
	CacheTo       json.RawMessage   `json:"cache-to"`
	Output        json.RawMessage   `json:"output"`
	Attest        json.RawMessage   `json:"attest"`
	Pull          json.RawMessage   `json:"pull"`
	Description   json.RawMessage   `json:"description"`
	Resources     json.RawMessage   `json:"resources"`

	refused error
}

const parentPrefix = "target:"

func (e evaluation) images(ctx context.Context) (images []Image, err error) {
	all, err := e.evaluate(ctx)
	if compose := e.composeIn(e.dir); err != nil && strings.Contains(err.Error(), "failed to find target") && compose != nil && !slices.Contains(e.files, compose[0]) {
		e.files = slices.Concat(compose, e.files) // It inherits from a service, as it may when bake finds the files itself.
		all, err = e.evaluate(ctx)
	}
	if err != nil {
		return nil, err
	}
	targets, compose := map[string]*bakeTarget{}, e.readCompose(e.files)
	for name, settings := range all {
		targets[name] = parseTarget(name, settings)
	}
	names := slices.Sorted(maps.Keys(targets))
	isParent := passDown(targets, names)
	for _, name := range names {
		if t := targets[name]; isParent[name] || e.isImage(name, t) {
			image := e.image(name, t, compose)
			image.Credentials = func(ctx context.Context) (_, _ []string, _ error) { return e.credentials(ctx, name) }
			image.Reads = e.reads
			images = append(images, image)
		}
	}
	return images, nil
}

func parseTarget(name string, settings map[string]json.RawMessage) *bakeTarget {
	t := &bakeTarget{}
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		one, _ := json.Marshal(map[string]json.RawMessage{setting: settings[setting]}) // It was JSON.
		strict := json.NewDecoder(bytes.NewReader(one))
		if strict.DisallowUnknownFields(); strict.Decode(t) != nil {
			t.refused = fault.Invalid("the target %s sets `%s`, which imgkey cannot honour: build it with bake", name, setting)
		}
	}
	return t
}

// passDown gives a parent that names no platform those of its children, as bake does, and returns the parents.
func passDown(targets map[string]*bakeTarget, names []string) map[string]bool {
	isParent, open := map[string]bool{}, map[string]bool{}
	for name, t := range targets {
		open[name] = t.Platforms == nil
	}
	for changed := true; changed; {
		changed = false
		for _, name := range names {
			for _, context := range targets[name].Contexts {
				parent, linked := strings.CutPrefix(context, parentPrefix)
				if !linked || targets[parent] == nil {
					continue
				}
				isParent[parent] = true
				for _, platform := range targets[name].Platforms {
					if open[parent] && !slices.Contains(targets[parent].Platforms, platform) {
						targets[parent].Platforms, changed = append(targets[parent].Platforms, platform), true
					}
				}
			}
		}
	}
	return isParent
}

// isImage is false of a target that is only inherited from, and of one that makes files or runs a check.
func (e evaluation) isImage(name string, t *bakeTarget) bool {
	outputs := entries(t.Output)
	makesFiles := len(outputs) > 0 && !slices.ContainsFunc(outputs, regexp.MustCompile(`type=(image|registry|docker|oci|cacheonly)\b`).MatchString)
	abstract := t.Tags == nil && t.Inline == "" && !isRemote(t.Context) && !e.has(from(from(e.dir, t.Context), t.Dockerfile)) && t.Dockerfile == "Dockerfile" && t.Context == "."
	return !makesFiles && !abstract && !strings.HasPrefix(name, "_") && name != "docker-metadata-action" && cmp.Or(t.Call, "build") == "build"
}

func isRemote(context string) bool {
	return !strings.HasPrefix(context, "cwd://") && (strings.Contains(context, "://") || strings.HasPrefix(context, "git@"))
}

func (e evaluation) image(name string, t *bakeTarget, compose composeFile) Image {
	context := from(e.dir, t.Context)
	image := Image{Name: nameOf(compose.spell(name)), File: e.files[len(e.files)-1], Refused: t.refused, Image: config.Image{
		Context: text(context), DockerfileInline: text(t.Inline), Target: text(t.Target), Args: textMap(t.Args), Platforms: texts(t.Platforms...),
		Contexts: map[string]config.Text{}, LocalTags: texts(t.Tags...), Labels: textMap(t.Labels), Annotations: map[string]config.Text{},
		Network: text(t.Network), ShmSize: text(t.ShmSize), Ulimit: texts(t.Ulimits...), Allow: texts(t.Entitlements...),
		CacheFrom: texts(entries(t.CacheFrom)...), CacheTo: texts(entries(t.CacheTo)...), NoCache: texts(t.NoCacheFilter...),
	}}
	if t.Inline == "" && strings.HasPrefix(t.Dockerfile, "cwd://") {
		image.Dockerfile = text(from(e.dir, t.Dockerfile))
	} else if t.Inline == "" {
		image.Dockerfile = text(from(context, t.Dockerfile))
	}
	if isRemote(t.Context) {
		image.Refused = fault.Invalid("the target %s has the context %s, which is not in this checkout: check it out, or build it with bake", name, fault.Redact(t.Context))
	}
	for _, attest := range entries(t.Attest) {
		fields := strings.Split(attest, ",")
		options := text(cmp.Or(strings.Join(slices.DeleteFunc(slices.Clone(fields), regexp.MustCompile(`^(type|disabled)=`).MatchString), ","), "true"))
		switch {
		case slices.Contains(fields, "disabled=true"):
		case slices.Contains(fields, "type=sbom"):
			image.SBOM = options
		case slices.Contains(fields, "type=provenance"):
			image.Provenance = options
		}
	}
	if t.NoCache {
		image.NoCache = texts(config.AllStages)
	}
	if label, unnamed := t.Labels[projectLabel]; unnamed {
		delete(image.Labels, projectLabel)
		if compose.Services[compose.spell(name)].Build != nil { // A target may only have inherited it.
			image.LocalTags = append(image.LocalTags, text(compose.defaultTag(name, label, e.dir)))
		}
	}
	for alias, value := range t.Contexts {
		if parent, linked := strings.CutPrefix(value, parentPrefix); linked {
			value = "image:" + nameOf(compose.spell(parent))
		} else if !isRemote(value) {
			value = from(e.dir, value)
		}
		image.Contexts[alias] = text(value)
	}
	for _, host := range slices.Sorted(maps.Keys(t.ExtraHosts)) {
		image.AddHost = append(image.AddHost, text(host+":"+t.ExtraHosts[host]))
	}
	for _, annotation := range t.Annotations {
		key, value, _ := strings.Cut(annotation, "=")
		image.Annotations[key[strings.LastIndexByte(key, ':')+1:]] = text(value) // Less its level, since it goes on all.
	}
	return image
}
