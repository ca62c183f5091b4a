package dockerctx

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Include lays a file or folder of another tree over a context.
type Include struct {
	Tree Tree
	From string // in Tree, with no links left to follow
	To   string // in the context
}

// overlay is a tree with one include laid over it. Folders merge; anything else hides what is below.
type overlay struct {
	lower Tree
	Include
}

// upper returns the include's own entry at name: one of its files, or a folder on the way to it.
func (o overlay) upper(name string) (Entry, error) {
	if rel, ok := Within(o.To, name); ok {
		entry, err := o.Tree.Stat(join(o.From, rel))
		entry.Name = path.Base(name)
		return entry, err
	}
	if _, ok := Within(name, o.To); ok {
		return Entry{Name: path.Base(name), Kind: Folder}, nil
	}
	return Entry{}, fs.ErrNotExist
}

func (o overlay) Stat(name string) (Entry, error) {
	if entry, err := o.upper(name); !errors.Is(err, fs.ErrNotExist) {
		return entry, err
	}
	return o.lower.Stat(name)
}

func (o overlay) Open(name string) (io.ReadCloser, error) {
	if rel, ok := Within(o.To, name); ok {
		if _, err := o.upper(name); err == nil {
			return o.Tree.Open(join(o.From, rel))
		}
	}
	return o.lower.Open(name)
}

func (o overlay) ReadDir(name string) ([]Entry, error) {
	above, err := o.upperDir(name)
	if errors.Is(err, fs.ErrNotExist) {
		return o.lower.ReadDir(name)
	} else if err != nil {
		return nil, err
	}
	var below []Entry
	if entry, err := o.lower.Stat(name); err == nil && entry.Kind == Folder {
		if below, err = o.lower.ReadDir(name); err != nil {
			return nil, err
		}
	}
	merged := map[string]Entry{}
	for _, entry := range slices.Concat(below, above) {
		merged[entry.Name] = entry
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }), nil
}

func (o overlay) upperDir(name string) ([]Entry, error) {
	if rel, ok := Within(o.To, name); ok {
		return o.Tree.ReadDir(join(o.From, rel))
	}
	rest, ok := Within(name, o.To)
	if !ok {
		return nil, fs.ErrNotExist
	}
	next, _, _ := strings.Cut(rest, "/")
	entry, err := o.upper(join(name, next))
	return []Entry{entry}, err
}
