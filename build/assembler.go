package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// ErrNotABundle means that a build is beyond the Assembler, and should go to BuildKit.
var ErrNotABundle = errors.New("it is more than a bundle of files")

// Assembler builds a dockerctx.Bundle with no engine, as one layer.
type Assembler struct{}

// placed is a file of the image, and where it comes from in the context.
type placed struct {
	dockerctx.Entry
	from string
}

// mode is that of the staged file, or the usual one for a folder that the image only needs on the way.
func (p placed) mode() dockerctx.Mode { return cmp.Or(p.OnDisk, p.Kind.Mode()) }

// assembly is the image's files by path.
type assembly map[string]placed

// Build implements Builder.
func (Assembler) Build(ctx context.Context, r Request) (Result, error) {
	bundle := r.Analysis.Bundle
	if bundle == nil || len(r.Settings.Labels) > 0 || len(r.Attest) > 0 {
		return Result{}, ErrNotABundle
	}
	tree := dockerctx.WorkTree(r.Context)
	files := assembly{".": {Entry: dockerctx.Entry{Kind: dockerctx.Folder}}}
	for _, step := range bundle.Copies {
		for _, pattern := range step.Sources {
			matches, err := dockerctx.GlobSource(tree, pattern)
			if err != nil {
				return Result{}, err
			}
			for _, match := range matches {
				if err := files.copy(tree, match, step.Dest); err != nil {
					return Result{}, err
				}
			}
		}
	}
	delete(files, ".")
	image, err := files.image(ctx, tree, r)
	if err != nil {
		return Result{}, err
	}
	fmt.Fprintf(r.Log, "assembled %d files with no engine\n", len(files))
	return Result{Image: image}, nil
}

// copy does what COPY does with one source: a folder gives its contents, and a link what it leads to.
func (a assembly) copy(tree dockerctx.Tree, source, dest string) error {
	from, entry, err := dockerctx.Follow(tree, source)
	if err != nil {
		return err
	}
	to := path.Join(".", path.Clean("/"+dest))
	if entry.Kind != dockerctx.Folder {
		if strings.HasSuffix(dest, "/") || strings.HasSuffix(dest, "/.") || a[to].Kind == dockerctx.Folder {
			to = path.Join(to, path.Base(source))
		}
		return a.place(to, placed{entry, from})
	}
	files, err := dockerctx.Walk(dockerctx.Sub(tree, from), ".")
	if err != nil {
		return err
	}
	if err := a.ensureFolder(to); err != nil {
		return err
	}
	for _, file := range files {
		if err := a.place(path.Join(to, file.Path), placed{file.Entry, path.Join(from, file.Path)}); err != nil {
			return err
		}
	}
	return nil
}

// ensureFolder leaves a folder that is there as it is, since it may have a mode of its own.
func (a assembly) ensureFolder(name string) error {
	if a[name].Kind == dockerctx.Folder {
		return nil
	}
	return a.place(name, placed{Entry: dockerctx.Entry{Kind: dockerctx.Folder}})
}

// place adds a file and the folders above it. Writing through a link, or over another type, is left to BuildKit.
func (a assembly) place(name string, file placed) error {
	if old, taken := a[name]; taken {
		if old.Kind == dockerctx.Link || (old.Kind == dockerctx.Folder) != (file.Kind == dockerctx.Folder) {
			return ErrNotABundle
		}
	} else if err := a.ensureFolder(path.Dir(name)); err != nil {
		return err
	}
	a[name] = file
	return nil
}
