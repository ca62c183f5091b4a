package project

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// files are those of a work tree or of a commit. A path of the config starts at Root, and one of the tree at top.
type files struct {
	Root   string // on disk
	tree   dockerctx.Tree
	top    string // the folder on disk that tree stands for
	commit string // empty for a work tree
}

// OnDisk returns a path of the config as an absolute one.
func (f files) OnDisk(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(f.Root, name)
}

// inTree returns a path of the config as a path of the tree.
func (f files) inTree(name string) string {
	rel, _ := filepath.Rel(f.top, f.OnDisk(name)) // Both are absolute.
	return rel
}

// Show returns a path of the tree as the user would write it.
func (f files) Show(name string) string {
	rel, _ := filepath.Rel(f.Root, filepath.Join(f.top, name)) // Both are absolute.
	return rel
}

func (f files) read(name string) ([]byte, error) { return dockerctx.ReadText(f.tree, f.inTree(name)) }

func (f files) readError(name string, err error) error {
	return fmt.Errorf("reading %s: %w", f.Show(name), err)
}

// Has reports whether there is something at a path of the config.
func (f files) Has(name string) bool {
	_, _, err := dockerctx.Follow(f.tree, f.inTree(name))
	return err == nil
}

// folder finds a context in the tree.
func (f files) folder(at config.Text, remedy string) (string, error) {
	dir, entry, err := dockerctx.Follow(f.tree, f.inTree(at.Value))
	if dockerctx.IsAbsent(err) || err == nil && entry.Kind != dockerctx.Folder {
		return "", at.Errorf("there is no folder %s in %s: %s", f.Show(f.inTree(at.Value)), f.where(), remedy)
	}
	return dir, err
}

func (f files) where() string {
	if f.commit != "" {
		return "commit " + f.commit[:12]
	}
	return f.Root
}

// matches returns the paths of the tree that a path or glob of the config names.
func (f files) matches(at config.Text, setting string) ([]string, error) {
	pattern := f.inTree(at.Value)
	if rel, ok := dockerctx.Within(f.inTree("."), pattern); ok {
		pattern = path.Join(dockerctx.EscapeGlob(f.inTree(".")), rel) // The checkout's own path is no pattern.
	}
	found, err := dockerctx.Glob(f.tree, pattern)
	if err != nil {
		return nil, err
	}
	if len(found) > 0 {
		_, _, err = dockerctx.Follow(f.tree, found[0])
	}
	if len(found) == 0 || dockerctx.IsAbsent(err) {
		return nil, at.Errorf("%s names %s, which is not in %s: correct the path, which starts at the project's root",
			setting, f.Show(f.inTree(at.Value)), f.where())
	}
	return found, err
}

// ignoreFile reads the first of the files that exists.
func (f files) ignoreFile(names ...string) (dockerctx.IgnoreFile, error) {
	for _, name := range names {
		text, err := dockerctx.ReadText(f.tree, name)
		if !dockerctx.IsAbsent(err) {
			return dockerctx.IgnoreFile{Name: f.Show(name), Text: text}, err
		}
	}
	return dockerctx.IgnoreFile{}, nil
}

// digest hashes a selection, with the remembered digests of the folder that it comes from.
func (p *Project) digest(ctx context.Context, dir string, selection dockerctx.Selection) error {
	if p.Revision != "" || p.MemoDir == "" {
		return hashing.Digest(ctx, selection, nil)
	}
	if p.memos[dir] == nil {
		file := path.Join(p.MemoDir, hashing.Key(hashing.Text(dir)).Short())
		memo, err := hashing.OpenMemo(file, p.opened)
		if err != nil {
			p.Log.Warnf("remembered digests set aside, so every file is hashed again: %v", err)
		}
		p.memos[dir] = memo
	}
	return hashing.Digest(ctx, selection, p.memos[dir])
}

func (p *Project) saveMemos() {
	var errs []error
	for _, memo := range p.memos {
		errs = append(errs, memo.Save())
	}
	if err := errors.Join(errs...); err != nil {
		p.Log.Warnf("cannot remember file digests: %v", err)
	}
}
