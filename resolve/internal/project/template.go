package project

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/gitsource"
)

// templateData is what the templates of an image see.
type templateData struct {
	Matrix  map[string]any // of strings and such maps, which is the only form whose fields templates can name
	Sources map[string]sourceData
}

// sourceData is asked only by a template that needs it, so an image needs no pin of a source that it does not use.
type sourceData struct {
	project *Project
	name    string
}

func (s sourceData) Commit() (string, error) {
	pin, err := s.project.Pinned(s.name)
	return pin.Commit, err
}

func (s sourceData) Version() (string, error) {
	pin, err := s.project.Pinned(s.name)
	if err == nil && pin.Version == "" {
		err = fmt.Errorf("the source %s has no %s at %.7s: name its `version-file`, or pin a release tag", s.name, VersionFile(pin), pin.Commit)
	}
	return pin.Version, err
}

func (s sourceData) Release() (string, error) {
	version, err := s.Version()
	return gitsource.Release(version), err
}

func (p *Project) templateData(cell config.Cell) templateData {
	data := templateData{Matrix: plain(cell), Sources: map[string]sourceData{}}
	for name := range p.Config.Sources {
		data.Sources[name] = sourceData{p, name}
	}
	return data
}

func plain(cell config.Cell) map[string]any {
	fields := map[string]any{}
	for name, value := range cell {
		if fields[name] = value.Text; value.Fields != nil {
			fields[name] = plain(value.Fields)
		}
	}
	return fields
}

// templateScope is the data of a template: templateData, or for a tag, tagData.
type templateScope interface{ scope() }

func (templateData) scope() {}

// maxRendered stops a template that loops. The longest real value is a list of requirements.
const maxRendered = 1 << 20

var errTooLong = errors.New("it renders to over 1 MiB")

type boundedText struct{ strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.Len()+len(p) > maxRendered {
		return 0, errTooLong
	}
	return b.Builder.Write(p)
}

func (p *Project) expandText(text config.Text, data templateScope) (string, error) {
	if !strings.Contains(text.Value, "{{") {
		return text.Value, nil
	}
	parsed, err := template.New("").Option("missingkey=error").Funcs(template.FuncMap{
		"file":      p.fileText,
		"lower":     strings.ToLower,
		"replace":   func(from, to, s string) string { return strings.ReplaceAll(s, from, to) },
		"hasPrefix": func(prefix, s string) bool { return strings.HasPrefix(s, prefix) },
	}).Parse(text.Value)
	var rendered boundedText
	if err == nil {
		err = parsed.Execute(&rendered, data)
	}
	if err != nil {
		cause := regexp.MustCompile(`^template: :[\d:]+ (executing "" at )?|error calling \w+: | in type project\.\w+`).ReplaceAllString(err.Error(), "")
		if regexp.MustCompile(`evaluate field (Commit|Branch|Hour)$`).MatchString(cause) {
			cause += ": it exists for `tags`, `labels` and `annotations` alone, since it must not reach the key"
		} else if strings.Contains(cause, "can't evaluate field") {
			cause += ": a template has .Matrix and .Sources, and that of a tag or label also .Commit, .Branch and .Hour"
		}
		return "", text.Errorf("in the template %q: %s", text.Value, cause)
	}
	return rendered.String(), nil
}

func (p *Project) fileText(name string) (string, error) {
	content, err := p.read(name)
	if dockerctx.IsAbsent(err) {
		return "", fmt.Errorf("there is no file %s in %s", name, p.where())
	}
	return strings.TrimSpace(strings.ReplaceAll(string(content), "\r\n", "\n")), err
}

// render expands every template of an image but its tags, labels and annotations.
func (p *Project) render(image *cell) (spec config.Image, err error) {
	spec = image.declared
	data := p.templateData(image.values)
	expand := func(texts ...*config.Text) {
		for _, text := range texts {
			if err == nil {
				text.Value, err = p.expandText(*text, data)
			}
		}
	}
	expand(&spec.Context, &spec.Dockerfile, &spec.Target, &spec.Script, &spec.Layers, &spec.Compression, &spec.Network, &spec.ShmSize, &spec.Lazy, &spec.SBOM, &spec.Provenance, &spec.DockerfileInline, &spec.Run.WorkDir)
	for _, list := range []*[]config.Text{
		&spec.Exclude, &spec.Platforms, &spec.Inputs, &spec.Env, &spec.Secrets, &spec.SSH, &spec.CacheFrom, &spec.CacheTo,
		&spec.Test,
		&spec.UnkeyedArgs, &spec.LocalTags, &spec.Allow, &spec.AddHost, &spec.Ulimit, &spec.NoCache, &spec.Run.Volumes, &spec.Run.Flags,
	} {
		*list = slices.Clone(*list)
		for i := range *list {
			expand(&(*list)[i])
		}
	}
	for _, pairs := range []*map[string]config.Text{&spec.Args, &spec.Contexts, &spec.Run.Env, &spec.Run.Caches} {
		*pairs = maps.Clone(*pairs)
		for _, name := range slices.Sorted(maps.Keys(*pairs)) {
			text := (*pairs)[name]
			expand(&text)
			(*pairs)[name] = text
		}
	}
	spec.Include = slices.Clone(spec.Include)
	for i := range spec.Include {
		expand(&spec.Include[i].From, &spec.Include[i].To)
	}
	return spec, err
}
