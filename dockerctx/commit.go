package dockerctx

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
)

// ErrSubmodule means that a path lies in a submodule, of which a commit holds only the id.
var ErrSubmodule = errors.New("a submodule")

// Commit is the Tree that a clean checkout of a commit would be.
type Commit struct {
	history *History
	id      string
	rootID  string

	mu        sync.Mutex
	converter *git.Converter   // started on first use
	answers   map[query]answer // all that has been read, for SameAs
}

// query is one look-up in a commit.
type query struct {
	path        string
	withContent bool // the reader saw the content of the file or folder, and not only its type
}

// answer is as much of an entry as a query saw. It is zero for a path that does not exist.
type answer struct {
	mode git.Mode
	id   string
}

func (q query) answer(entry git.Entry) answer {
	// A link's content is its target, which even Stat returns.
	if q.withContent || entry.Mode == git.ModeLink {
		return answer{mode: entry.Mode, id: entry.ID}
	}
	return answer{mode: entry.Mode}
}

// Close ends the git process that applies .gitattributes, if one was started.
func (c *Commit) Close() {
	if c.converter != nil {
		c.converter.Close()
	}
}

// SameAs reports whether c agrees with other in all that has been read from other.
// If so, whatever was computed from other holds for c.
func (c *Commit) SameAs(other *Commit) bool {
	other.mu.Lock()
	answers := maps.Clone(other.answers)
	other.mu.Unlock()

	for q, want := range answers {
		entry, _ := c.find(q.path) // A failed look-up has the zero answer, as in lookUp.
		if q.answer(entry) != want {
			return false
		}
	}
	return true
}

// TreeID returns git's hash of a folder: what `git rev-parse COMMIT:DIR` prints.
func (c *Commit) TreeID(dir string) (string, error) {
	entry, err := c.lookUp(query{path: dir, withContent: true})
	if err != nil {
		return "", err
	}
	return entry.ID, nil
}

// Stat implements Tree.
func (c *Commit) Stat(name string) (Entry, error) {
	entry, err := c.lookUp(query{path: name})
	if err != nil {
		return Entry{}, err
	}
	return c.describe(entry)
}

// ReadDir implements Tree.
func (c *Commit) ReadDir(name string) ([]Entry, error) {
	dir, err := c.lookUp(query{path: name, withContent: true})
	if err != nil {
		return nil, err
	}
	children, err := c.list(name, dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(children))
	for _, child := range children {
		entry, err := c.describe(child)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, compareNames) // Git sorts a folder as if its name ended in a slash.
	return entries, nil
}

// Open implements Tree.
func (c *Commit) Open(name string) (io.ReadCloser, error) {
	entry, err := c.lookUp(query{path: name, withContent: true})
	if err != nil {
		return nil, err
	}
	blob, err := c.history.objects.Blob(entry.ID)
	if err != nil {
		return nil, err
	}
	content, err := c.checkOut(name, blob)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

// lookUp finds a path and records the answer. It records a failure too, since a reader may depend on an absence.
func (c *Commit) lookUp(q query) (git.Entry, error) {
	entry, err := c.find(q.path)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[q] = q.answer(entry)
	return entry, err
}

func (c *Commit) find(name string) (git.Entry, error) {
	if name == "." {
		return git.Entry{Name: name, Mode: git.ModeTree, ID: c.rootID}, nil
	}
	dir := path.Dir(name)
	parent, err := c.find(dir)
	if err != nil {
		return git.Entry{}, err
	}
	children, err := c.list(dir, parent)
	if err != nil {
		return git.Entry{}, err
	}
	base := path.Base(name)
	for _, child := range children {
		if child.Name == base {
			return child, nil
		}
	}
	return git.Entry{}, fs.ErrNotExist
}

// list returns the children of dir, which is the entry at name.
func (c *Commit) list(name string, dir git.Entry) ([]git.Entry, error) {
	switch dir.Mode {
	case git.ModeTree:
		return c.history.objects.Tree(dir.ID)
	case git.ModeSubmodule:
		return nil, fault.Invalid("%s is %w, whose files are not in commit %.12s: check the commit out instead",
			name, ErrSubmodule, c.id)
	default:
		return nil, fs.ErrNotExist
	}
}

// describe turns an entry of a git tree into one of a Tree.
func (c *Commit) describe(entry git.Entry) (Entry, error) {
	switch entry.Mode {
	case git.ModeTree, git.ModeSubmodule:
		return Entry{Name: entry.Name, Kind: Folder}, nil
	case git.ModeExecutable:
		return Entry{Name: entry.Name, Kind: Executable}, nil
	case git.ModeLink:
		target, err := c.history.objects.Blob(entry.ID)
		if err != nil {
			return Entry{}, err
		}
		return Entry{Name: entry.Name, Kind: Link, Target: string(target)}, nil
	default:
		return Entry{Name: entry.Name, Kind: Regular}, nil
	}
}
