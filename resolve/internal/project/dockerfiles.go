package project

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// isDockerfileName knows Dockerfile, Dockerfile.gpu, Dockerfile-gpu and gpu.Dockerfile, in any case, and the same with
// Containerfile.
func isDockerfileName(name string) bool {
	name = strings.Replace(strings.ToLower(name), "containerfile", "dockerfile", 1)
	// These are about a Dockerfile, or templates for one.
	others := []string{
		".dockerignore", ".rego", ".md", ".rst", ".txt", ".go", ".py", ".sh", ".js", ".ts", ".rs", ".json", ".yaml", ".yml",
		".j2", ".jinja", ".in", ".tmpl", ".template", ".patch", ".orig", ".snap", ".png", ".svg",
	}
	if slices.Contains(others, path.Ext(name)) {
		return false
	}
	rest, starts := strings.CutPrefix(name, "dockerfile")
	return starts && (rest == "" || strings.ContainsAny(rest[:1], ".-_")) || strings.HasSuffix(name, ".dockerfile")
}

// dockerfilesIn returns the Dockerfiles at or below a folder, as paths of the config.
func (p *Project) dockerfilesIn(dir string) ([]string, error) {
	files, err := dockerctx.Walk(p.tree, p.inTree(dir))
	if err != nil {
		return nil, err
	}
	var found []string
	for _, file := range files {
		if file.Kind != dockerctx.Folder && isDockerfileName(file.Name) {
			found = append(found, p.Show(file.Path))
		}
	}
	return found, nil
}

// ListFiles lists the files of the work tree that git tracks or would add, or outside git all of them, as paths of the
// config.
func (p *Project) ListFiles(ctx context.Context) []string {
	names, err := p.Git.List(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		files, _ := dockerctx.Walk(dockerctx.WorkTree(p.Root), ".") // What cannot be read is of no use to a caller.
		for _, file := range files {
			if file.Kind != dockerctx.Folder {
				names = append(names, file.Path)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isVendored(name string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(folder string) bool {
		return folder == "vendor" || folder == "node_modules"
	})
}

// DockerfilesAmong returns those of some files that are Dockerfiles, but for those of other people's code.
func (p *Project) DockerfilesAmong(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(name string) bool {
		return !isDockerfileName(path.Base(name)) || isVendored(name) || !p.Has(name)
	})
}

// trackedDockerfiles is for a message. Outside git it finds none, since the folder may be a user's whole home.
func (p *Project) trackedDockerfiles() []string {
	if _, err := p.Top(p.lifetime); err != nil || p.Revision != "" {
		return nil
	}
	return p.DockerfilesAmong(p.ListFiles(p.lifetime))
}
