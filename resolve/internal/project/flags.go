package project

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Flags describes an image as `docker build` would. Context, Dockerfile or Script make it the only image;
// the rest also apply to the images of imgkey.yaml. Paths are relative to the working folder.
type Flags struct {
	Context, Dockerfile, Script string
	Target                      string
	Args, Contexts              map[string]string
	Platforms                   []string
	Inputs                      []string
	UnkeyedArgs                 []string

	// Files that describe images to other tools, in place of those that imgkey.yaml names.
	Bake, Compose, DevContainer []string

	Secrets, SSH, CacheFrom, CacheTo []string
	Network, ShmSize                 string
	Allow, AddHost, Ulimit           []string
	Labels, Annotations              map[string]string
}

func (f Flags) describeOne() bool { return f.Context+f.Dockerfile+f.Script != "" }

func (f Flags) theirFiles() []string { return slices.Concat(f.Compose, f.Bake, f.DevContainer) }

// FlagsReachKey reports whether any flag may change a key.
func (p *Project) FlagsReachKey() bool {
	f := p.Flags
	return f.describeOne() || f.Target != "" || len(f.Args)+len(f.Contexts)+len(f.Platforms)+len(f.Inputs)+len(f.UnkeyedArgs)+len(f.theirFiles()) > 0
}

// Configured reports whether the images are those of imgkey.yaml.
func (p *Project) Configured() bool {
	return len(p.Config.Images) > 0 && !p.Flags.describeOne()
}

// local returns a path of the command line as an absolute one.
func (p *Project) local(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.Dir, name)
}

// applyFlags lays the flags over an image whose templates have been rendered, so that theirs stay text.
func (p *Project) applyFlags(image *config.Image) {
	f := p.Flags
	local := p.local
	set := func(field *config.Text, value string) {
		if value != "" {
			*field = config.Text{Value: value}
		}
	}
	add := func(field *[]config.Text, values []string, change func(string) string) {
		for _, value := range values {
			*field = append(*field, config.Text{Value: change(value)})
		}
	}
	set(&image.Context, local(f.Context))
	set(&image.Dockerfile, local(f.Dockerfile))
	set(&image.Script, local(f.Script))
	set(&image.Target, f.Target)
	set(&image.Network, f.Network)
	set(&image.ShmSize, f.ShmSize)
	add(&image.Inputs, f.Inputs, local)
	add(&image.UnkeyedArgs, f.UnkeyedArgs, strings.Clone)
	add(&image.Allow, f.Allow, strings.Clone)
	add(&image.AddHost, f.AddHost, strings.Clone)
	add(&image.Ulimit, f.Ulimit, strings.Clone)
	add(&image.SSH, f.SSH, strings.Clone)
	add(&image.CacheFrom, f.CacheFrom, strings.Clone)
	add(&image.CacheTo, f.CacheTo, strings.Clone)
	add(&image.Secrets, f.Secrets, func(secret string) string {
		fields := strings.Split(secret, ",")
		for i, field := range fields {
			if key, value, _ := strings.Cut(field, "="); (key == "src" || key == "source") && !strings.Contains(secret, "type=env") {
				fields[i] = key + "=" + local(value)
			}
		}
		return strings.Join(fields, ",")
	})
	if len(image.Platforms) == 0 { // Among an image's own platforms, the flag only chooses which to pull.
		add(&image.Platforms, f.Platforms, strings.Clone)
	}
	image.Args, image.Contexts = overlaid(image.Args, f.Args), overlaid(image.Contexts, f.Contexts)
	image.Labels, image.Annotations = overlaid(image.Labels, literal(f.Labels)), overlaid(image.Annotations, literal(f.Annotations))
	for name, value := range f.Contexts {
		if kind, _ := splitContext(value); kind == folderContext {
			image.Contexts[name] = config.Text{Value: local(value)}
		}
	}
}

// literal keeps values from being taken for templates, where those are rendered later.
func literal(pairs map[string]string) map[string]string {
	escaped := map[string]string{}
	for name, value := range pairs {
		escaped[name] = config.Literal(value).Value
	}
	return escaped
}

func overlaid(base map[string]config.Text, over map[string]string) map[string]config.Text {
	all := map[string]config.Text{}
	maps.Copy(all, base)
	for name, value := range over {
		all[name] = config.Text{Value: value}
	}
	return all
}

// checkKind refuses settings that the image's builder would ignore in silence.
func checkKind(name config.Text, image config.Image) error {
	wrong, kind, remedy := []string{"Inputs", "Env"}, "a Dockerfile", "`include` and `args` do that"
	if image.Script.Value != "" {
		wrong = []string{"Dockerfile", "Target", "Args", "Include", "Exclude", "Contexts", "Platforms", "Labels", "SBOM", "Provenance"}
		kind, remedy = "a script", "the script decides that; pass -f to build a Dockerfile instead"
	}
	for _, field := range wrong {
		value := reflect.ValueOf(image).FieldByName(field)
		if !value.IsZero() && (value.Kind() != reflect.Map || value.Len() > 0) {
			return name.Errorf("%s is built by %s, so it takes no %s: %s", name.Value, kind, strings.ToLower(field), remedy)
		}
	}
	return nil
}
