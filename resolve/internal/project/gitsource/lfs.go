package gitsource

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	// lfsPointerPrefix starts a file that stands in for one in Git LFS.
	lfsPointerPrefix = "version https://git-lfs.github.com/spec/"
	// lfsPathspec matches the files that Git LFS tracks.
	lfsPathspec = ":(attr:filter=lfs)"
)

// fetchLargeFiles replaces the Git LFS pointers of a checkout and its submodules with their files. Whether git has
// done so already depends on the machine's settings, and one commit must give one image everywhere.
func (r *Remote) fetchLargeFiles(ctx context.Context) error {
	pointer, err := r.findPointer(ctx)
	if err != nil {
		return err
	}
	if pointer == "" {
		return nil
	}

	err = r.runAll(ctx, [][]string{
		{"lfs", "install", "--local"},
		{"lfs", "pull"},
		{"submodule", "foreach", "--recursive", "git lfs install --local && git lfs pull"},
	})
	if err != nil {
		return fmt.Errorf("%s is kept in Git LFS, which must be installed and reach its server: %w", pointer, err)
	}

	pointer, err = r.findPointer(ctx)
	if err != nil {
		return err
	}
	if pointer != "" {
		return fmt.Errorf("%s is kept in Git LFS, and `git lfs pull` has left it a pointer: check lfs.fetchexclude",
			pointer)
	}
	return nil
}

// findPointer returns the path of a file in the checkout that is still a pointer, or "".
func (r *Remote) findPointer(ctx context.Context) (string, error) {
	names, err := r.repo.List(ctx, "ls-files", "-z", lfsPathspec)
	if err != nil {
		return "", err
	}
	const listInSubmodule = `git ls-files -z '` + lfsPathspec + `' | xargs -0 -I {} printf '%s/%s\0' "$displaypath" {}`
	inSubmodules, err := r.repo.List(ctx, "submodule", "foreach", "--quiet", "--recursive", listInSubmodule)
	if err != nil {
		return "", err
	}

	for _, name := range append(names, inSubmodules...) {
		if isPointer(filepath.Join(r.repo.Dir, name)) {
			return name, nil
		}
	}
	return "", nil
}

// isPointer reports whether a file is a Git LFS pointer. One that cannot be read is not.
func isPointer(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	start := make([]byte, len(lfsPointerPrefix))
	if _, err := io.ReadFull(file, start); err != nil {
		return false
	}
	return string(start) == lfsPointerPrefix
}
