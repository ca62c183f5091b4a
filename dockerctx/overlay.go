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
	// OnlyIfRead selects it like any other file of the context, and not always.
	OnlyIfRead bool
}

// sourcePath maps a path of the context, at or below inc.To, to its path in inc.Tree.
func (inc Include) sourcePath(name string) string {
	rel, _ := Within(inc.To, name)
	return join(inc.From, rel)
}

// noInclude is the index that stands for the lower tree of an overlay.
const noInclude = -1

// overlay is a tree with includes laid over it, each over those before it.
// Folders merge; any other file hides what is under it.
type overlay struct {
	lower    Tree
	includes []Include

	// A glob may bring thousands of includes, so they are indexed by path. The values are ascending indexes.
	at    map[string][]int // the includes whose To is the path
	below map[string][]int // those whose To is below it
}

func newOverlay(lower Tree, includes []Include) overlay {
	o := overlay{
		lower:    lower,
		includes: includes,
		at:       map[string][]int{},
		below:    map[string][]int{},
	}
	for i, include := range includes {
		o.at[include.To] = append(o.at[include.To], i)
		for _, dir := range parentDirs(include.To) {
			o.below[dir] = append(o.below[dir], i)
		}
	}
	return o
}

// covering returns the indexes of the includes whose To is name or above it, in ascending order.
func (o overlay) covering(name string) []int {
	indexes := slices.Clone(o.at[name])
	for _, dir := range parentDirs(name) {
		indexes = append(indexes, o.at[dir]...)
	}
	slices.Sort(indexes)
	return indexes
}

// top returns the index of the last include that has a file at name, or noInclude.
// With an error, the index is that of the include that failed.
func (o overlay) top(name string) (int, Entry, error) {
	for _, i := range slices.Backward(o.covering(name)) {
		include := o.includes[i]
		entry, err := include.Tree.Stat(include.sourcePath(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return i, Entry{}, err
		}
		entry.Name = path.Base(name)
		return i, entry, nil
	}
	return noInclude, Entry{}, nil
}

func (o overlay) Stat(name string) (Entry, error) {
	top, entry, err := o.top(name)
	// A later include below name makes it a folder, whatever the earlier ones have there.
	below := o.below[name]
	if len(below) > 0 && below[len(below)-1] > top {
		return Entry{Name: path.Base(name), Kind: Folder}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	if top == noInclude {
		return o.lower.Stat(name)
	}
	return entry, nil
}

func (o overlay) Open(name string) (io.ReadCloser, error) {
	top, _, _ := o.top(name) // If the include cannot stat the file, opening it says why.
	if top == noInclude {
		return o.lower.Open(name)
	}
	include := o.includes[top]
	return include.Tree.Open(include.sourcePath(name))
}

func (o overlay) ReadDir(name string) ([]Entry, error) {
	indexes := slices.Concat(o.covering(name), o.below[name])
	if len(indexes) == 0 {
		return o.lower.ReadDir(name)
	}
	slices.Sort(indexes)

	merged := mergedDir{}
	if err := merged.addDir(o.lower, name); err != nil {
		return nil, err
	}
	for _, i := range indexes {
		if err := merged.addInclude(o.includes[i], name); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(merged), compareNames), nil
}

// mergedDir holds the entries of one folder of an overlay, by name.
type mergedDir map[string]Entry

// addInclude adds what an include puts in the folder dir.
func (m mergedDir) addInclude(include Include, dir string) error {
	if !isBelow(dir, include.To) {
		return m.addDir(include.Tree, include.sourcePath(dir))
	}
	rel, _ := Within(dir, include.To)
	child, _, isDeeper := strings.Cut(rel, "/")
	if isDeeper {
		m[child] = Entry{Name: child, Kind: Folder}
		return nil
	}
	entry, err := include.Tree.Stat(include.From)
	if err != nil {
		return err
	}
	entry.Name = child
	m[child] = entry
	return nil
}

// addDir adds the entries of a tree's folder. If the tree has another kind of file there, that hides all so far.
func (m mergedDir) addDir(tree Tree, dir string) error {
	entry, err := tree.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if entry.Kind != Folder {
		clear(m)
		return nil
	}
	children, err := tree.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		m[child.Name] = child
	}
	return nil
}
