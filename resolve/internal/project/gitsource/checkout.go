package gitsource

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// Checkout writes the files of a commit and of its submodules into dir, which must be new, as a build sees them.
func Checkout(ctx context.Context, url, commit, dir string) error {
	r, err := Open(ctx, url, dir)
	if err != nil {
		return err
	}
	if err := r.checkout(ctx, commit); err != nil {
		return r.errorf("fetching %s at %.12s: %v", url, commit, err)
	}
	return makeBuildContext(dir)
}

func (r *Remote) checkout(ctx context.Context, commit string) error {
	err := r.runAll(ctx, [][]string{
		{"fetch", "-q", "--no-tags", "--depth=1", "origin", commit},
		{"checkout", "-q", "--detach", commit},
		{"submodule", "update", "-q", "--init", "--recursive", "--depth=1", "--jobs=8"},
	})
	if err != nil {
		return err
	}
	return r.fetchLargeFiles(ctx)
}

// runAll runs git commands until one fails.
func (r *Remote) runAll(ctx context.Context, commands [][]string) error {
	for _, args := range commands {
		if err := r.repo.Do(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// makeBuildContext removes git's own files and the ignore file from a work tree, and normalizes the rest.
func makeBuildContext(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, ".git")); err != nil {
		return err
	}
	// BuildKit would apply the ignore file, and PyTorch's hides files that its build needs.
	if err := os.RemoveAll(filepath.Join(dir, ".dockerignore")); err != nil {
		return err
	}

	files, err := listFiles(dir)
	if err != nil {
		return err
	}
	var kept []dockerctx.File
	for _, file := range files {
		isSubmoduleLink := strings.HasSuffix(file.Path, "/.git")
		if !isSubmoduleLink {
			kept = append(kept, file)
			continue
		}
		if err := os.Remove(filepath.Join(dir, file.Path)); err != nil {
			return err
		}
	}
	return dockerctx.Normalize(dir, kept)
}

func listFiles(dir string) ([]dockerctx.File, error) {
	return dockerctx.Walk(dockerctx.WorkTree(dir), ".")
}
