package project

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// runSettings checks an image's `run` section, and makes the paths of its volumes absolute.
func (p *Project) runSettings(section config.Run) (target.Run, error) {
	run := target.Run{WorkDir: section.WorkDir.Value, Flags: values(section.Flags), Caches: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(section.Env)) {
		if value := section.Env[name]; value.Line > 0 { // A name with no value has no line either.
			name += "=" + value.Value
		}
		run.Env = append(run.Env, name)
	}
	for _, volume := range section.Volumes {
		if volume.Value == "" {
			continue
		}
		from, to, _ := strings.Cut(volume.Value, ":")
		if !strings.HasPrefix(to, "/") {
			return run, volume.Errorf("the volume %q is not FROM:/PATH, such as ./data:/data or ~/.ssh:/ssh:ro", volume.Value)
		}
		run.Volumes = append(run.Volumes, p.volumeSource(from)+":"+to)
	}
	for name, at := range section.Caches {
		isPath := strings.HasPrefix(at.Value, "/") || strings.HasPrefix(at.Value, "~/")
		if !tagSyntax().MatchString(name) || !isPath {
			return run, at.Errorf("the cache %q is not a plain name with a path in the container, "+
				"such as `pip: ~/.cache/pip`", name)
		}
		run.Caches[name] = at.Value
	}
	if len(run.Flags) > 0 && !strings.HasPrefix(run.Flags[0], "-") {
		return run, section.Flags[0].Errorf("%q is no flag of `docker run`: write each as --NAME=VALUE", run.Flags[0])
	}
	return run, nil
}

// volumeSource returns a path as an absolute one, and the name of a volume as it is.
func (p *Project) volumeSource(from string) string {
	if rest, atHome := strings.CutPrefix(from+"/", "~/"); atHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if strings.HasPrefix(from, ".") || strings.Contains(from, "/") {
		return p.OnDisk(from)
	}
	return from
}
