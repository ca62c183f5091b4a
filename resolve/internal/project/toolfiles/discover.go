package toolfiles

import (
	"path/filepath"
	"strings"
)

// The files that each tool reads unasked, in its order.
var (
	composeNames = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	bakeNames    = []string{"docker-bake.json", "docker-bake.hcl", "docker-bake.override.json", "docker-bake.override.hcl"}
)

func (r Reader) existing(dir string, names ...string) (found []string) {
	for _, name := range names {
		if path := filepath.Join(dir, name); r.has(path) {
			found = append(found, path)
		}
	}
	return found
}

// composeIn returns the compose file of a folder, and its override.
func (r Reader) composeIn(dir string) []string {
	found := r.existing(dir, composeNames...)
	if found == nil {
		return nil
	}
	stem := strings.TrimSuffix(filepath.Base(found[0]), filepath.Ext(found[0]))
	return append(found[:1], r.existing(dir, stem+".override.yaml", stem+".override.yml")...)
}

// Discover returns what describes the images of a folder: files, or else a lone Dockerfile, or neither.
func (r Reader) Discover(dir string) (files Files, dockerfile string) {
	files = Files{WorkDir: dir, Bake: r.existing(dir, bakeNames...), Compose: r.composeIn(dir)}
	if files.Bake != nil || r.readCompose(files.Compose).mayBuild() {
		return files, ""
	}
	files = Files{WorkDir: dir}
	if files.Bake = r.existing(filepath.Join(dir, "docker"), bakeNames...); files.Bake != nil {
		return files, ""
	}
	if found := r.existing(dir, "Dockerfile", "Containerfile"); found != nil {
		return files, found[0]
	}
	files.DevContainer = r.existing(dir, ".devcontainer/devcontainer.json", ".devcontainer.json")
	return files, ""
}
