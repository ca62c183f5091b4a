package container

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/internal/safefile"
)

// checkout returns the folder to mount, and the flags with which git works in it.
func checkout(ctx context.Context, dir cachedir.Dir, project string) (root string, flags []string) {
	answer := git.Repo{Dir: project}.Ask(ctx,
		"rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
	folders := strings.Split(answer, "\n")
	if len(folders) != 3 {
		return project, nil
	}
	root, own, common := folders[0], folders[1], folders[2]
	flags = trustFlags(dir)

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

// trustFlags has git accept a checkout whose owner is not the container's user. Before 2.38 it takes that only from
// a file.
func trustFlags(dir cachedir.Dir) []string {
	const (
		inside = "/etc/imgkey.gitconfig"
		config = "[include]\npath = /etc/gitconfig\n[safe]\ndirectory = *\n"
	)
	file := dir.Path(cachedir.Homes, "gitconfig")
	if text, _ := os.ReadFile(file); string(text) != config && writeReadable(file, config) != nil {
		return nil // Most jobs do without git.
	}
	return append(bind(file, inside, "readonly"), "--env=GIT_CONFIG_SYSTEM="+inside)
}

// writeReadable writes a file that any user of a container can read, in a folder that keeps this machine's others out.
func writeReadable(file, content string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	if err := safefile.Write(file, []byte(content)); err != nil {
		return err
	}
	return os.Chmod(file, 0o644)
}
