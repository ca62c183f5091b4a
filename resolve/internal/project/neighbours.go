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
	top, err := p.Git.Text(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return "", err
	}
	repo, markers := git.Repo{Dir: top}, []string{"--", ":(glob)**/" + config.FileName, ":(glob)**/" + DefaultContext + "/**"}
	now, err := repo.List(ctx, append([]string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}, markers...)...)
	if err != nil {
		return "", err
	}
	ever, err := repo.List(ctx, append([]string{"log", "-z", "--all", "--no-renames", "--diff-filter=A", "--name-only", "--format="}, markers...)...)
	seen := map[string]bool{origin.Folder: true}
	for _, file := range append(now, ever...) {
		folder, _, inContext := strings.Cut("/"+file, "/"+DefaultContext+"/")
		if folder = path.Join(".", folder); !inContext {
			folder = path.Dir(folder)
		}
		if seen[folder] {
			continue
		}
		seen[folder] = true
		other := &Project{Options: Options{Log: p.Log}, Root: filepath.Join(top, folder), tree: dockerctx.WorkTree("/"), top: "/"}
		if other.Root == p.Root && !p.Has(config.FileName) && !p.Has(DefaultContext) {
			continue // It is this project, before flags described it.
		}
		// With no list of its own, a project takes any name.
		if other.load() != nil || !other.Configured() || slices.ContainsFunc(other.Names(), func(id string) bool { return strings.HasPrefix(id+":", name+":") }) {
			return folder, nil //nolint:nilerr // One that cannot be read may have any name.
		}
	}
	return "", err
}
