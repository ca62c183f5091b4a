package project

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Neighbour returns the folder of another project of this repository, now or at any time, that may have published
// under an image's name. It returns nothing if there is none.
func (p *Project) Neighbour(ctx context.Context, name string) (string, error) {
	origin := p.Origin(ctx)
	if origin.Commit == "" {
		return "", origin.Problem
	}
	top, err := p.Top(ctx)
	if err != nil {
		return "", err
	}
	folders, err := projectFolders(ctx, git.Repo{Dir: top})
	if err != nil {
		return "", err
	}
	for _, folder := range folders {
		root := filepath.Join(top, folder)
		// The root may be this project, from before flags described it.
		wasThis := root == p.Root && p.ConfigFile == "" && !p.Has(DefaultContext)
		if folder != origin.Folder && !wasThis && p.mayPublish(root, name) {
			return folder, nil
		}
	}
	return "", nil
}

// projectFolders returns the folders that have, or ever had, a config or a default context.
func projectFolders(ctx context.Context, repo git.Repo) ([]string, error) {
	markers := []string{"--", ":(glob)**/" + DefaultContext + "/**"}
	for _, name := range config.FileNames {
		markers = append(markers, ":(glob)**/"+name)
	}
	var folders []string
	for _, command := range [][]string{
		{"ls-files", "-z", "--cached", "--others", "--exclude-standard"},
		{"log", "-z", "--all", "--no-renames", "--diff-filter=A", "--name-only", "--format="},
	} {
		files, err := repo.List(ctx, slices.Concat(command, markers)...)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			above, _, inContext := strings.Cut("/"+file, "/"+DefaultContext+"/")
			folder := path.Join(".", above)
			if !inContext {
				folder = path.Dir(folder)
			}
			if !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
		}
	}
	return folders, nil
}

// mayPublish reports whether the project at root may have an image of a name. One that cannot be read, or has no list
// of its own, may have any.
func (p *Project) mayPublish(root, name string) bool {
	other, err := load(reading{
		lifetime:  p.lifetime,
		Options:   Options{Log: p.Log},
		files:     files{Root: root, tree: dockerctx.WorkTree("/"), top: "/"},
		env:       p.env,
		evaluated: p.evaluated,
	})
	return err != nil || !other.Configured() || slices.ContainsFunc(other.Names(), func(id string) bool {
		return strings.HasPrefix(id+":", name+":")
	})
}
