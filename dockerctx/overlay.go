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

// overlay is a tree with includes laid over it, each over those before it. Folders merge; anything else hides
// what is below. It finds the includes of a path by look-ups, since a glob may bring thousands.
type overlay struct {
	lower    Tree
	includes []Include
	at       map[string][]int // the includes that land on a path
	below    map[string][]int // those that land below it
}

func newOverlay(lower Tree, includes []Include) overlay {
	o := overlay{lower, includes, map[string][]int{}, map[string][]int{}}
	for i, include := range includes {
		o.at[include.To] = append(o.at[include.To], i)
		for dir := include.To; dir != path.Dir(dir); {
			dir = path.Dir(dir)
			o.below[dir] = append(o.below[dir], i)
		}
	}
	return o
}

// covering returns the includes that land on name or above it, lowest first.
func (o overlay) covering(name string) []int {
	found := slices.Clone(o.at[name])
	for name != path.Dir(name) {
		name = path.Dir(name)
		found = append(found, o.at[name]...)
	}
	slices.Sort(found)
	return found
}

// source returns where an include that covers name has it.
func (i Include) source(name string) string {
	rel, _ := Within(i.To, name)
	return join(i.From, rel)
}

// top returns the highest include with a file at name, or -1.
func (o overlay) top(name string) (int, Entry, error) {
	for _, i := range slices.Backward(o.covering(name)) {
		if entry, err := o.includes[i].Tree.Stat(o.includes[i].source(name)); !errors.Is(err, fs.ErrNotExist) {
			entry.Name = path.Base(name)
			return i, entry, err
		}
	}
	return -1, Entry{}, nil
}

func (o overlay) Stat(name string) (Entry, error) {
	i, entry, err := o.top(name)
	switch below := o.below[name]; {
	case len(below) > 0 && below[len(below)-1] > i:
		return Entry{Name: path.Base(name), Kind: Folder}, nil
	case i < 0:
		return o.lower.Stat(name)
	}
	return entry, err
}

func (o overlay) Open(name string) (io.ReadCloser, error) {
	if i, _, _ := o.top(name); i >= 0 {
		return o.includes[i].Tree.Open(o.includes[i].source(name))
	}
	return o.lower.Open(name)
}

func (o overlay) ReadDir(name string) ([]Entry, error) {
	covering := o.covering(name)
	if len(covering)+len(o.below[name]) == 0 {
		return o.lower.ReadDir(name)
	}
	merged := map[string]Entry{}
	if err := mergeDir(merged, o.lower, name); err != nil {
		return nil, err
	}
	for _, i := range slices.Sorted(slices.Values(append(covering, o.below[name]...))) {
		include := o.includes[i]
		var err error
		if rest, leadsTo := Within(name, include.To); !leadsTo || name == include.To {
			err = mergeDir(merged, include.Tree, include.source(name))
		} else if next, _, deeper := strings.Cut(rest, "/"); deeper {
			merged[next] = Entry{Name: next, Kind: Folder}
		} else {
			var entry Entry
			entry, err = include.Tree.Stat(include.From)
			entry.Name = next
			merged[next] = entry
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }), nil
}

// mergeDir lays what a tree has at name over the entries of a folder.
func mergeDir(merged map[string]Entry, tree Tree, name string) error {
	switch entry, err := tree.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || entry.Kind != Folder:
		clear(merged)
		return err
	}
	entries, err := tree.ReadDir(name)
	for _, entry := range entries {
		merged[entry.Name] = entry
	}
	return err
}
