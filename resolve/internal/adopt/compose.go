package adopt

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// composeFile is the little of compose's files that compose builds by and bake overlooks.
type composeFile struct {
	Name     string
	Services map[string]service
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
	return service{cmp.Or(s.Image, below.Image), cmp.Or(s.Platform, below.Platform), cmp.Or(s.Build, below.Build), s.Extends}
}

// readCompose leaves what is wrong with the files for bake to say.
func (r Reader) readCompose(files []string) composeFile {
	all := composeFile{Services: map[string]service{}}
	for _, file := range files {
		var one composeFile
		if content, err := r.Read(file); err == nil && isCompose(file) {
			_ = yaml.Unmarshal(content, &one)
		}
		all.Name = cmp.Or(one.Name, all.Name)
		for name, s := range one.Services {
			var extends struct{ Service, File string }
			if s.Extends.Decode(&extends) != nil || extends.File == "" {
				s = s.over(one.Services[cmp.Or(extends.Service, s.Extends.Value)])
			}
			all.Services[name] = s.over(all.Services[name])
		}
	}
	return all
}

// patch returns one more compose file, which says those things in words that bake knows, or nil. bake then expands
// their variables.
func (c composeFile) patch() []byte {
	type build struct {
		Platforms    []string                  `json:"platforms,omitempty"`
		Entitlements []string                  `json:"entitlements,omitempty"`
		Ulimits      map[string]map[string]int `json:"ulimits,omitempty"`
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
		if len(b.Platforms)+len(b.Entitlements)+len(b.Ulimits) > 0 {
			services[name] = map[string]build{"build": b}
		}
	}
	if len(services) == 0 {
		return nil
	}
	patch, _ := json.Marshal(map[string]map[string]map[string]build{"services": services}) // It holds only strings and numbers.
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

// defaultTag returns what compose calls the image of a service that names none.
func (c composeFile) defaultTag(target, dir string) string {
	s, isService := c.Services[c.spell(target)]
	if !isService || s.Image != "" {
		return ""
	}
	project := cmp.Or(os.Getenv("COMPOSE_PROJECT_NAME"), os.ExpandEnv(c.Name), filepath.Base(dir))
	return regexp.MustCompile(`^[_-]+|[^a-z0-9_-]`).ReplaceAllString(strings.ToLower(project), "") + "-" + strings.ToLower(c.spell(target))
}
