package toolfiles

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// composeFile is the little of compose's files that compose builds by and bake overlooks.
type composeFile struct {
	Name     string
	Include  []yaml.Node
	Services map[string]service
	broken   bool // so it may have services that are not listed
}

func (c composeFile) mayBuild() bool {
	return c.broken || slices.ContainsFunc(slices.Collect(maps.Values(c.Services)), func(s service) bool { return s.Build != nil })
}

type service struct {
	Image, Platform string
	Build           *serviceBuild
	Extends         yaml.Node
}

type serviceBuild struct {
	Platforms  []string
	Privileged bool
	Ulimits    map[string]yaml.Node
}

// UnmarshalYAML also takes the short form, which is the context alone.
func (b *serviceBuild) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	type long serviceBuild
	return node.Decode((*long)(b))
}

func isCompose(file string) bool {
	return strings.HasSuffix(file, ".yaml") || strings.HasSuffix(file, ".yml")
}

func (s service) over(below service) service {
	build := cmp.Or(s.Build, below.Build)
	if s.Build != nil && below.Build != nil {
		build = &serviceBuild{slices.Concat(below.Build.Platforms, s.Build.Platforms), s.Build.Privileged || below.Build.Privileged, map[string]yaml.Node{}}
		maps.Copy(build.Ulimits, below.Build.Ulimits)
		maps.Copy(build.Ulimits, s.Build.Ulimits)
	}
	return service{Image: cmp.Or(s.Image, below.Image), Platform: cmp.Or(s.Platform, below.Platform), Build: build}
}

// maxLinks ends a circle of includes or extends, which bake then reports.
const maxLinks = 8

// readCompose leaves what is wrong with the files for bake to say.
func (r Reader) readCompose(files []string) composeFile { return r.merge(files, maxLinks) }

func (r Reader) merge(files []string, links int) composeFile {
	all := composeFile{Services: map[string]service{}}
	for _, file := range files {
		one := r.parse(file)
		all.Name, all.broken = cmp.Or(one.Name, all.Name), all.broken || one.broken
		for i := 0; i < len(one.Include) && links > 0; i++ {
			included := r.merge(includedBy(file, one.Include[i]), links-1)
			maps.Copy(all.Services, included.Services)
			all.broken = all.broken || included.broken
		}
		for name := range one.Services {
			all.Services[name] = r.extended(file, one, name, maxLinks).over(all.Services[name])
		}
	}
	return all
}

func (r Reader) parse(file string) (one composeFile) {
	if content, err := r.Read(file); err == nil && isCompose(file) {
		one.broken = yaml.Unmarshal(content, &one) != nil
	}
	return one
}

// includedBy reads an entry of include, which is a path, or has one or several.
func includedBy(file string, entry yaml.Node) (paths []string) {
	long := struct{ Path yaml.Node }{entry}
	_ = entry.Decode(&long)
	for _, path := range append(long.Path.Content, &long.Path) {
		paths = append(paths, from(filepath.Dir(file), path.Value))
	}
	return paths
}

// extended returns a service over those that it extends.
func (r Reader) extended(file string, in composeFile, name string, links int) service {
	s := in.Services[name]
	extends := struct{ Service, File string }{Service: s.Extends.Value}
	if _ = s.Extends.Decode(&extends); extends.Service == "" || links == 0 {
		return s
	}
	if extends.File != "" {
		file = from(filepath.Dir(file), extends.File)
		in = r.parse(file)
	}
	return s.over(r.extended(file, in, extends.Service, links-1))
}

// projectLabel is how bake is made to expand the project's name. No image gets it.
const projectLabel = "imgkey.compose-project"

// patch returns one more compose file, which says those things in words that bake knows, or nil. bake then expands
// their variables.
func (c composeFile) patch() []byte {
	type build struct {
		Platforms    []string                  `json:"platforms,omitempty"`
		Entitlements []string                  `json:"entitlements,omitempty"`
		Ulimits      map[string]map[string]int `json:"ulimits,omitempty"`
		Labels       map[string]string         `json:"labels,omitempty"`
	}
	services := map[string]map[string]build{}
	for name, s := range c.Services {
		if s.Build == nil {
			continue
		}
		b := build{Ulimits: map[string]map[string]int{}}
		if s.Platform != "" && s.Build.Platforms == nil {
			b.Platforms = []string{s.Platform}
		}
		if s.Build.Privileged {
			b.Entitlements = []string{"security.insecure"}
		}
		for limit, value := range s.Build.Ulimits {
			if both, err := strconv.Atoi(value.Value); err == nil {
				b.Ulimits[limit] = map[string]int{"soft": both, "hard": both}
			}
		}
		if s.Image == "" {
			b.Labels = map[string]string{projectLabel: "${COMPOSE_PROJECT_NAME}"}
		}
		if len(b.Platforms)+len(b.Entitlements)+len(b.Ulimits)+len(b.Labels) > 0 {
			services[name] = map[string]build{"build": b}
		}
	}
	if len(services) == 0 {
		return nil
	}
	// Unlike compose, bake lets a file's name win over the variable.
	patch, _ := json.Marshal(struct {
		Name     string                      `json:"name"`
		Services map[string]map[string]build `json:"services"`
	}{"${COMPOSE_PROJECT_NAME:-" + cmp.Or(c.Name, "bake") + "}", services}) // It holds only strings and numbers.
	return patch
}

// spell returns the service's own name for a target, in which bake has replaced the dots.
func (c composeFile) spell(target string) string {
	for name := range c.Services {
		if strings.ReplaceAll(name, ".", "_") == target {
			return name
		}
	}
	return target
}

// defaultTag returns what compose calls the image of a service that names none. label is its projectLabel.
func (c composeFile) defaultTag(target, label, dir string) string {
	if label == "bake" && c.Name == "" { // That is bake's own name for any project.
		label = filepath.Base(dir)
	}
	project := strings.ToLower(label)
	return regexp.MustCompile(`^[_-]+|[^a-z0-9_-]`).ReplaceAllString(project, "") + "-" + strings.ToLower(c.spell(target))
}
