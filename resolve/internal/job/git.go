package job

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/internal/git"
)

// checkout returns the folder to mount, and the flags with which git works in it.
func checkout(ctx context.Context, project string) (root string, flags []string) {
	found := strings.Split(git.Repo{Dir: project}.Ask(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"), "\n")
	if len(found) != 3 {
		return project, nil
	}
	root, own, common := found[0], found[1], found[2]
	// The checkout's owner is seldom the container's user.
	flags = []string{"--env=GIT_CONFIG_COUNT=1", "--env=GIT_CONFIG_KEY_0=safe.directory", "--env=GIT_CONFIG_VALUE_0=*"}
	link, _ := os.ReadFile(filepath.Join(root, ".git")) // It is a file only in a linked work tree or a submodule.
	inside, linked := strings.CutPrefix(strings.TrimSpace(string(link)), "gitdir: ")
	if !linked {
		return root, flags
	}
	if !path.IsAbs(inside) {
		inside = path.Join(Workspace, inside)
	}
	// git's own folder leads on to the shared one, and back to the work tree.
	for _, folder := range []string{common, root} {
		way, _ := filepath.Rel(own, folder) // Both are absolute.
		if at := path.Join(inside, way); at != Workspace && at != "/" {
			flags = append(flags, bind(folder, at)...)
		}
	}
	return root, flags
}
