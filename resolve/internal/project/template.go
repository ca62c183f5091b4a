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

	reads *reads // if not nil, it notes the files that a template reads
}

// sourceData is asked only by a template that needs it, so an image needs no pin of a source that it does not use.
type sourceData struct {
	project *Project
	name    string
}

func (s sourceData) Commit() (string, error) {
	pin, err := s.project.pinned(s.name)
	return pin.Commit, err
}

func (s sourceData) Version() (string, error) {
	pin, err := s.project.pinned(s.name)
	if err == nil && pin.Version == "" {
		err = fmt.Errorf("the source %s has no %s at %.7s: name its `version-file`, or pin a release tag",
			s.name, versionFile(pin), pin.Commit)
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
		fields[name] = value.Text
		if value.Fields != nil {
			fields[name] = plain(value.Fields)
		}
	}
	return fields
}

// templateScope is the data of a template: templateData, or for a tag, tagData.
type templateScope interface{ noteFile(path string) }

func (d templateData) noteFile(path string) {
	if d.reads != nil {
		d.reads.files = append(d.reads.files, path)
	}
}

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
	functions := template.FuncMap{
		"file": func(name string) (string, error) {
			data.noteFile(p.OnDisk(name))
			return p.fileText(name)
		},
		"lower":     strings.ToLower,
		"replace":   func(from, to, s string) string { return strings.ReplaceAll(s, from, to) },
		"hasPrefix": func(prefix, s string) bool { return strings.HasPrefix(s, prefix) },
	}
	parsed, err := template.New("").Option("missingkey=error").Funcs(functions).Parse(text.Value)
	if err != nil {
		return "", templateError(text, err)
	}
	var rendered boundedText
	if err := parsed.Execute(&rendered, data); err != nil {
		return "", templateError(text, err)
	}
	return rendered.String(), nil
}

// templateError leaves out what the library says of its own types, and adds the way out.
func templateError(text config.Text, err error) error {
	noise := regexp.MustCompile(`^template: :[\d:]+ (executing "" at )?|error calling \w+: | in type project\.\w+`)
	cause := noise.ReplaceAllString(err.Error(), "")
	if regexp.MustCompile(`evaluate field (Commit|Branch|Hour)$`).MatchString(cause) {
		cause += ": it exists for `tags`, `labels` and `annotations` alone, since it must not reach the key"
	} else if strings.Contains(cause, "can't evaluate field") {
		cause += ": a template has .Matrix and .Sources, and that of a tag or label also .Commit, .Branch and .Hour"
	}
	return text.Errorf("in the template %q: %s", text.Value, cause)
}

func (p *Project) fileText(name string) (string, error) {
	content, err := p.read(name)
	if dockerctx.IsAbsent(err) {
		return "", fmt.Errorf("there is no file %s in %s", name, p.where())
	}
	return strings.TrimSpace(strings.ReplaceAll(string(content), "\r\n", "\n")), err
}

// render expands every template of an image but its tags, labels and annotations.
func (p *Project) render(image *cell) (config.Image, error) {
	spec := image.declared
	r := &renderer{project: p, data: p.templateData(image.values)}
	r.data.reads = &image.reads
	r.texts(
		&spec.Context, &spec.Dockerfile, &spec.Target, &spec.Script, &spec.Layers, &spec.Compression, &spec.Network,
		&spec.ShmSize, &spec.Lazy, &spec.SBOM, &spec.Provenance, &spec.DockerfileInline, &spec.Run.WorkDir,
		&spec.BuildCache, &spec.CacheMountSize,
	)
	r.lists(
		&spec.Exclude, &spec.Platforms, &spec.Inputs, &spec.Env, &spec.Secrets, &spec.SSH, &spec.CacheFrom,
		&spec.CacheTo, &spec.Test, &spec.UnkeyedArgs, &spec.LocalTags, &spec.Allow, &spec.AddHost, &spec.Ulimit,
		&spec.NoCache, &spec.Run.Volumes, &spec.Run.Flags,
	)
	r.mappings(&spec.Args, &spec.Contexts, &spec.Run.Env, &spec.Run.Caches)
	spec.Include = slices.Clone(spec.Include)
	for i := range spec.Include {
		r.texts(&spec.Include[i].From, &spec.Include[i].To)
	}
	return spec, r.err
}

// renderer expands templates in place, and keeps the first error. It copies lists and mappings, which the cells of
// a matrix share.
type renderer struct {
	project *Project
	data    templateData
	err     error
}

func (r *renderer) texts(texts ...*config.Text) {
	for _, text := range texts {
		if r.err == nil {
			text.Value, r.err = r.project.expandText(*text, r.data)
		}
	}
}

func (r *renderer) lists(lists ...*[]config.Text) {
	for _, list := range lists {
		*list = slices.Clone(*list)
		for i := range *list {
			r.texts(&(*list)[i])
		}
	}
}

func (r *renderer) mappings(mappings ...*map[string]config.Text) {
	for _, mapping := range mappings {
		*mapping = maps.Clone(*mapping)
		for _, name := range slices.Sorted(maps.Keys(*mapping)) {
			text := (*mapping)[name]
			r.texts(&text)
			(*mapping)[name] = text
		}
	}
}
