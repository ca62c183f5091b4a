package dockerctx

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
)

// ErrSubmodule means that a path lies in a submodule, of which a commit holds only the id.
var ErrSubmodule = errors.New("a submodule")

// History reads the commits of one git repository without checking them out.
type History struct {
	objects *git.Objects
	crlf    func() bool
	convert func(commit string) (*git.Converter, error)
}

// OpenHistory opens the repository that holds dir. The context bounds all later reads. The caller closes it.
func OpenHistory(ctx context.Context, dir string) (*History, error) {
	repo := git.Repo{Dir: dir}
	objects, err := repo.Objects(ctx)
	return &History{
		objects: objects,
		crlf:    sync.OnceValue(func() bool { return repo.ConvertsLineEnds(ctx) }),
		convert: func(commit string) (*git.Converter, error) { return repo.Converter(ctx, commit) },
	}, err
}

// Close ends the git process behind the history.
func (h *History) Close() { h.objects.Close() }

// Commit is the Tree that a clean checkout of a commit would be.
type Commit struct {
	history  *History
	id, root string

	mu        sync.Mutex
	converter *git.Converter
	reads     map[read]string
}

// read is one question that was put to a commit. Its answer is kept, to compare commits by.
type read struct {
	path    string
	content bool // of the file or folder, and not only its type
}

// Commit returns the tree of the commit with this id. The caller closes it.
func (h *History) Commit(id string) (*Commit, error) {
	root, err := h.objects.RootTree(id)
	return &Commit{history: h, id: id, root: root, reads: map[read]string{}}, err
}

// Close frees what applying .gitattributes took.
func (c *Commit) Close() {
	if c.converter != nil {
		c.converter.Close()
	}
}

// SameAs reports whether c agrees with other in all that has been read from other,
// so that whatever was computed from other holds for c.
func (c *Commit) SameAs(other *Commit) bool {
	other.mu.Lock()
	reads := maps.Clone(other.reads)
	other.mu.Unlock()
	for question, answer := range reads {
		if entry, _ := c.find(question.path); question.answer(entry) != answer {
			return false
		}
	}
	return true
}

func (r read) answer(entry git.Entry) string {
	if r.content || entry.Mode == git.ModeLink {
		return string(entry.Mode) + entry.ID
	}
	return string(entry.Mode)
}

func (c *Commit) lookUp(question read) (git.Entry, error) {
	entry, err := c.find(question.path)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads[question] = question.answer(entry)
	return entry, err
}

func (c *Commit) find(name string) (git.Entry, error) {
	if name == "." {
		return git.Entry{Name: name, Mode: git.ModeTree, ID: c.root}, nil
	}
	parent, err := c.find(path.Dir(name))
	if err != nil {
		return git.Entry{}, err
	}
	siblings, err := c.list(path.Dir(name), parent)
	if err != nil {
		return git.Entry{}, err
	}
	base := path.Base(name)
	if i := slices.IndexFunc(siblings, func(e git.Entry) bool { return e.Name == base }); i >= 0 {
		return siblings[i], nil
	}
	return git.Entry{}, fs.ErrNotExist
}

func (c *Commit) list(name string, dir git.Entry) ([]git.Entry, error) {
	if dir.Mode == git.ModeSubmodule {
		return nil, fault.Invalid("%s is %w, whose files are not in commit %.12s: check the commit out instead", name, ErrSubmodule, c.id)
	}
	if dir.Mode != git.ModeTree {
		return nil, fs.ErrNotExist
	}
	return c.history.objects.Tree(dir.ID)
}

func (c *Commit) describe(entry git.Entry) (Entry, error) {
	switch entry.Mode {
	case git.ModeTree, git.ModeSubmodule:
		return Entry{Name: entry.Name, Kind: Folder}, nil
	case git.ModeExecutable:
		return Entry{Name: entry.Name, Kind: Executable}, nil
	case git.ModeLink:
		target, err := c.history.objects.Blob(entry.ID)
		return Entry{Name: entry.Name, Kind: Link, Target: string(target)}, err
	}
	return Entry{Name: entry.Name, Kind: Regular}, nil
}

// TreeID returns git's hash of a folder: what `git rev-parse COMMIT:DIR` prints.
func (c *Commit) TreeID(dir string) (string, error) {
	entry, err := c.lookUp(read{dir, true})
	return entry.ID, err
}

// Stat implements Tree.
func (c *Commit) Stat(name string) (Entry, error) {
	entry, err := c.lookUp(read{name, false})
	if err != nil {
		return Entry{}, err
	}
	return c.describe(entry)
}

// ReadDir implements Tree.
func (c *Commit) ReadDir(name string) ([]Entry, error) {
	dir, err := c.lookUp(read{name, true})
	if err != nil {
		return nil, err
	}
	children, err := c.list(name, dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(children))
	for i, child := range children {
		if entries[i], err = c.describe(child); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

// Open implements Tree.
func (c *Commit) Open(name string) (io.ReadCloser, error) {
	entry, err := c.lookUp(read{name, true})
	if err != nil {
		return nil, err
	}
	content, err := c.history.objects.Blob(entry.ID)
	if err == nil {
		content, err = c.asCheckedOut(name, content)
	}
	return io.NopCloser(bytes.NewReader(content)), err
}

var (
	convertingAttribute = regexp.MustCompile(`eol=crlf|ident|filter=|working-tree-encoding`)
	lfsPointer          = []byte("version https://git-lfs.github.com/spec/")
)

func (c *Commit) asCheckedOut(name string, content []byte) ([]byte, error) {
	converts := c.history.crlf()
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if entry, err := c.lookUp(read{join(dir, ".gitattributes"), true}); err == nil {
			attributes, err := c.history.objects.Blob(entry.ID)
			if err != nil {
				return nil, err
			}
			converts = converts || convertingAttribute.Match(attributes)
		}
	}
	if !converts {
		return content, nil
	}
	converter, err := c.startConverter()
	if err != nil {
		return nil, err
	}
	wasPointer := bytes.HasPrefix(content, lfsPointer)
	content, err = converter.Convert(name, content)
	if wasPointer && (err != nil || bytes.HasPrefix(content, lfsPointer)) {
		return nil, fault.Invalid("%s is in Git LFS, and its content at %.12s is not here: run `git lfs fetch`, or check the commit out", name, c.id)
	}
	return content, err
}

func (c *Commit) startConverter() (*git.Converter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if c.converter == nil {
		c.converter, err = c.history.convert(c.id)
	}
	return c.converter, err
}
