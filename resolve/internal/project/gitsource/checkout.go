package gitsource

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// Checkout writes the files of a commit and of its submodules into dir, which must be new, as a build sees them.
func Checkout(ctx context.Context, url, commit, dir string) error {
	r, err := Open(ctx, url, dir)
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"fetch", "-q", "--no-tags", "--depth=1", "origin", commit},
		{"checkout", "-q", "--detach", commit},
		{"submodule", "update", "-q", "--init", "--recursive", "--depth=1", "--jobs=8"},
	} {
		if err := r.repo.Do(ctx, args...); err != nil {
			return r.errorf("fetching %s at %.12s: %v", url, commit, err)
		}
	}
	if err := r.fetchLargeFiles(ctx); err != nil {
		return r.errorf("fetching %s at %.12s: %v", url, commit, err)
	}
	// BuildKit would apply the ignore file, and PyTorch's hides files that its build needs.
	for _, name := range []string{".git", ".dockerignore"} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	files, err := dockerctx.Walk(dockerctx.WorkTree(dir), ".")
	if err != nil {
		return err
	}
	isGit := func(file dockerctx.File) bool { return strings.HasSuffix(file.Path, "/.git") }
	for _, file := range files {
		if isGit(file) {
			if err := os.Remove(filepath.Join(dir, file.Path)); err != nil {
				return err
			}
		}
	}
	return dockerctx.Normalize(dir, slices.DeleteFunc(files, isGit))
}

// Seal returns a digest of the names and stamps of a checkout's files. Any later write changes it.
func Seal(dir string) (string, error) {
	files, err := dockerctx.Walk(dockerctx.WorkTree(dir), ".")
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintln(hash, file.Path, file.Kind, file.Target, file.Stamp.Size, file.Stamp.InodeChange)
	}
	return sealPrefix + hex.EncodeToString(hash.Sum(nil)), err
}

// sealPrefix sets apart the checkouts of the first release, which may hold Git LFS pointers and are fetched again.
const sealPrefix = "2 "

// IsSeal reports whether text is what Seal returns.
func IsSeal(text []byte) bool { return strings.HasPrefix(string(text), sealPrefix) }

// Freshen dates a checkout's files now, as a new checkout would, and returns its new seal.
func Freshen(dir string) (string, error) {
	files, err := dockerctx.Walk(dockerctx.WorkTree(dir), ".")
	if err == nil {
		err = dockerctx.Redate(dir, files)
	}
	if err != nil {
		return "", err
	}
	return Seal(dir)
}
