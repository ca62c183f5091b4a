package project

import (
	"maps"
	"path/filepath"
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
	BuildCache                       string // steps, all or off
	Lazy                             bool   // publish as `lazy: true` does, unless the image says `compression: gzip`
	Network, ShmSize                 string
	Allow, AddHost, Ulimit           []string
	Labels, Annotations              map[string]string
}

func (f Flags) describeOne() bool { return f.Context+f.Dockerfile+f.Script != "" }

func (f Flags) toolFiles() []string { return slices.Concat(f.Compose, f.Bake, f.DevContainer) }

// FlagsReachKey reports whether any flag may change a key.
func (p *Project) FlagsReachKey() bool {
	f := p.Flags
	lists := slices.Concat(f.Platforms, f.Inputs, f.UnkeyedArgs, f.toolFiles())
	return f.describeOne() || f.Target != "" || len(f.Args)+len(f.Contexts)+len(lists) > 0
}

// Configured reports whether the images are those of imgkey.yaml.
func (p *Project) Configured() bool { return len(p.Config.Images) > 0 && !p.Flags.describeOne() }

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
	set := func(field *config.Text, value string) {
		if value != "" {
			*field = config.Text{Value: value}
		}
	}
	set(&image.Context, p.local(f.Context))
	set(&image.Dockerfile, p.local(f.Dockerfile))
	set(&image.Script, p.local(f.Script))
	set(&image.Target, f.Target)
	set(&image.BuildCache, f.BuildCache)
	set(&image.Network, f.Network)
	set(&image.ShmSize, f.ShmSize)

	add := func(field *[]config.Text, values []string) { *field = append(*field, texts(values)...) }
	add(&image.Inputs, each(f.Inputs, p.local))
	add(&image.UnkeyedArgs, f.UnkeyedArgs)
	add(&image.Allow, f.Allow)
	add(&image.AddHost, f.AddHost)
	add(&image.Ulimit, f.Ulimit)
	add(&image.SSH, f.SSH)
	add(&image.CacheFrom, f.CacheFrom)
	add(&image.CacheTo, f.CacheTo)
	add(&image.Secrets, each(f.Secrets, p.localSecret))
	if len(image.Platforms) == 0 { // Among an image's own platforms, the flag only chooses which to pull.
		add(&image.Platforms, f.Platforms)
	}

	plain := func(value string) config.Text { return config.Text{Value: value} }
	image.Args = overlaid(image.Args, f.Args, plain)
	image.Contexts = overlaid(image.Contexts, f.Contexts, func(value string) config.Text {
		if kind, _ := splitContext(value); kind == folderContext {
			value = p.local(value)
		}
		return plain(value)
	})
	// These are rendered later.
	image.Labels = overlaid(image.Labels, f.Labels, config.Literal)
	image.Annotations = overlaid(image.Annotations, f.Annotations, config.Literal)
}

// localSecret makes the path in a --secret absolute.
func (p *Project) localSecret(secret string) string {
	if strings.Contains(secret, "type=env") {
		return secret
	}
	fields := strings.Split(secret, ",")
	for i, field := range fields {
		if key, value, _ := strings.Cut(field, "="); key == "src" || key == "source" {
			fields[i] = key + "=" + p.local(value)
		}
	}
	return strings.Join(fields, ",")
}

func each(values []string, change func(string) string) []string {
	var changed []string
	for _, value := range values {
		changed = append(changed, change(value))
	}
	return changed
}

func overlaid(
	base map[string]config.Text, over map[string]string, text func(string) config.Text,
) map[string]config.Text {
	all := map[string]config.Text{}
	maps.Copy(all, base)
	for name, value := range over {
		all[name] = text(value)
	}
	return all
}

// checkKind refuses settings that the image's builder would ignore in silence.
func checkKind(name config.Text, image config.Image) error {
	type setting struct {
		name string
		set  bool
	}
	kind := "a Dockerfile"
	remedy := "`include` and `args` do that"
	wrong := []setting{{"inputs", len(image.Inputs) > 0}, {"env", len(image.Env) > 0}}
	if image.Script.Value != "" {
		kind = "a script"
		remedy = "the script decides that; pass -f to build a Dockerfile instead"
		wrong = []setting{
			{"dockerfile", image.Dockerfile.Value != ""},
			{"target", image.Target.Value != ""},
			{"args", len(image.Args) > 0},
			{"include", len(image.Include) > 0},
			{"exclude", len(image.Exclude) > 0},
			{"contexts", len(image.Contexts) > 0},
			{"platforms", len(image.Platforms) > 0},
			{"labels", len(image.Labels) > 0},
			{"sbom", image.SBOM.Value != ""},
			{"provenance", image.Provenance.Value != ""},
		}
	}
	for _, setting := range wrong {
		if setting.set {
			return name.Errorf("%s is built by %s, so it takes no %s: %s", name.Value, kind, setting.name, remedy)
		}
	}
	return nil
}
