package build

import (
	"embed"
	"io/fs"
)

//go:embed all:recipes
var recipes embed.FS

// layers lists the folders that make up each recipe, lowest first.
var layers = map[string][]string{
	"ci-image": {"ci-image"},
	"torch":    {"common", "torch"},
	"xla":      {"common", "xla"},
}

// Recipe returns the files of a recipe by their paths in a repository, or nil if there is no such recipe.
func Recipe(name string) (map[string][]byte, error) {
	if layers[name] == nil {
		return nil, nil
	}
	files := map[string][]byte{}
	for _, layer := range layers[name] {
		root := "recipes/" + layer
		err := fs.WalkDir(recipes, root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[path[len(root)+1:]], err = recipes.ReadFile(path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
