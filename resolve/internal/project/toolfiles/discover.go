package toolfiles

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const bakeFileVariable = "BUILDX_BAKE_FILE"

// The files that each tool reads unasked, in its order.
var (
	composeNames  = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	overrideNames = []string{
		"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml",
	}
	bakeNames = []string{"docker-bake.json", "docker-bake.hcl", "docker-bake.override.json", "docker-bake.override.hcl"}
)

// Discover returns what describes the images of a folder: files, or else a lone Dockerfile, or neither.
func (r Reader) Discover(ctx context.Context, dir string) (files Files, dockerfile string) {
	if list, _ := r.Env.Lookup(bakeFileVariable); list != "" {
		separator, _ := r.Env.Lookup("BUILDX_BAKE_PATH_SEPARATOR")
		if named := listedIn(dir, list, separator); r.has(named[0]) {
			return Files{WorkDir: dir, Bake: named}, ""
		}
	}
	files = r.composeIn(dir)
	if !r.mayBuild(ctx, files) {
		files = Files{WorkDir: dir}
	}
	files.Bake = r.existing(dir, bakeNames...)
	if files.All() != nil {
		return files, ""
	}

	files.Bake = r.existing(filepath.Join(dir, "docker"), bakeNames...)
	if files.Bake != nil {
		return files, ""
	}
	if found := r.existing(dir, "Dockerfile", "Containerfile"); found != nil {
		return files, found[0]
	}
	files.DevContainer = r.existing(dir, ".devcontainer/devcontainer.json", ".devcontainer.json")
	return files, ""
}

func (r Reader) existing(dir string, names ...string) []string {
	var found []string
	for _, name := range names {
		if path := filepath.Join(dir, name); r.has(path) {
			found = append(found, path)
		}
	}
	return found
}

func listedIn(dir, list, separator string) []string {
	var paths []string
	for name := range strings.SplitSeq(list, cmp.Or(separator, string(filepath.ListSeparator))) {
		paths = append(paths, from(dir, name))
	}
	return paths
}

// composeIn returns the files that compose is expected to find in a folder. They tell whether to ask it, and what to
// copy for it from a commit. Which it reads is left to compose.
func (r Reader) composeIn(dir string) Files {
	files := Files{WorkDir: dir, composeFinds: true}
	if list := r.composeSetting(dir, "COMPOSE_FILE"); list != "" {
		if named := listedIn(dir, list, r.composeSetting(dir, "COMPOSE_PATH_SEPARATOR")); r.has(named[0]) {
			files.Compose = named
		}
		return files
	}
	if found := r.existing(dir, composeNames...); found != nil {
		overrides := r.existing(dir, overrideNames...)
		files.Compose = slices.Concat(found[:1], overrides[:min(1, len(overrides))])
	}
	return files
}

// composeSetting returns one of compose's own variables, from the shell or else from a file of variables.
func (r Reader) composeSetting(dir, name string) string {
	if value, set := r.Env.Lookup(name); set {
		return value
	}
	list, _ := r.Env.Lookup("COMPOSE_ENV_FILES")
	var value string
	for _, file := range listedIn(dir, cmp.Or(list, ".env"), ",") {
		content, err := r.Read(file)
		if err != nil {
			continue
		}
		assignment := regexp.MustCompile(`(?m)^\W*?(?:export\s+)?` + name + `\s*=\s*["']?([^\s"']*)`)
		for _, match := range assignment.FindAllStringSubmatch(string(content), -1) {
			if !strings.Contains(match[0], "#") {
				value = match[1]
			}
		}
	}
	return value
}

// mayBuild reports whether compose builds something from the files, or cannot read them.
func (r Reader) mayBuild(ctx context.Context, files Files) bool {
	if files.Compose == nil || !(tool{Reader: r, dir: files.WorkDir, files: files.Compose}).mayNameBuild() {
		return false
	}
	project, err := r.readCompose(ctx, files)
	return err != nil || len(project.targets()) > 0
}

// mayNameBuild spares a project whose compose file only starts other people's images the need for compose.
func (t tool) mayNameBuild() bool {
	keys := regexp.MustCompile(`\b(build|include|extends)["']?\s*:`)
	for _, file := range t.files {
		if content, err := t.Read(file); err != nil || keys.Match(content) {
			return true
		}
	}
	return false
}
