package gitsource

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const pointerStart = "version https://git-lfs.github.com/spec/"

// fetchLargeFiles replaces the Git LFS pointers of a checkout and its submodules with their files. Whether git has
// done so depends on the machine's settings, and one commit must give one image.
func (r *Remote) fetchLargeFiles(ctx context.Context) error {
	pointer, err := r.firstPointer(ctx)
	if pointer == "" {
		return err
	}
	for _, args := range [][]string{{"lfs", "install", "--local"}, {"lfs", "pull"}, {"submodule", "foreach", "--recursive", "git lfs install --local && git lfs pull"}} {
		if err := r.repo.Do(ctx, args...); err != nil {
			return fmt.Errorf("%s is kept in Git LFS, which must be installed and reach its server: %w", pointer, err)
		}
	}
	if pointer, err = r.firstPointer(ctx); pointer != "" {
		return fmt.Errorf("%s is kept in Git LFS, and `git lfs pull` has left it a pointer: check lfs.fetchexclude", pointer)
	}
	return err
}

func (r *Remote) firstPointer(ctx context.Context) (string, error) {
	const tracked = ":(attr:filter=lfs)"
	names, err := r.repo.List(ctx, "ls-files", "-z", tracked)
	if err != nil {
		return "", err
	}
	inSubmodules, err := r.repo.List(ctx, "submodule", "foreach", "--quiet", "--recursive",
		`git ls-files -z '`+tracked+`' | xargs -0 -I {} printf '%s/%s\0' "$displaypath" {}`)
	for _, name := range append(names, inSubmodules...) {
		if file, err := os.Open(filepath.Join(r.repo.Dir, name)); err == nil {
			start, _ := io.ReadAll(io.LimitReader(file, int64(len(pointerStart)))) // What cannot be read is no pointer.
			if file.Close(); strings.HasPrefix(string(start), pointerStart) {
				return name, nil
			}
		}
	}
	return "", err
}
