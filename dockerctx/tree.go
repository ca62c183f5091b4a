// Package dockerctx works out what a build reads: which instructions of a Dockerfile count, which files they
// name, and how to stage exactly those for a builder. It knows nothing of keys, registries or engines.
package dockerctx

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// Kind is the type of a file, as far as a build can tell. Its values appear in keys.
type Kind string

// The kinds of file. Sockets, pipes and devices are not part of any tree.
const (
	Regular    Kind = "file"
	Executable Kind = "exec"
	Folder     Kind = "dir"
	Link       Kind = "link"
)

// Entry describes one file of a Tree.
type Entry struct {
	Name   string
	Kind   Kind
	Target string // of a link
	Stamp  Stamp  // of a file on disk
}

// HasContent reports whether the entry is a file that can be opened.
func (e Entry) HasContent() bool { return e.Kind == Regular || e.Kind == Executable }

// Stamp changes whenever the content of a file on disk may have.
type Stamp struct {
	Inode                 uint64
	Size                  int64
	Modified, InodeChange int64 // in nanoseconds
}

// Tree is a folder of files: a work tree, a commit, or one laid over another. Paths are clean and
// slash-separated, and the root is ".". It follows no links, and is safe for concurrent use.
type Tree interface {
	Stat(name string) (Entry, error)
	ReadDir(name string) ([]Entry, error) // sorted by name
	Open(name string) (io.ReadCloser, error)
}

// Sub returns the tree below dir.
func Sub(tree Tree, dir string) Tree { return subTree{tree, dir} }

type subTree struct {
	tree Tree
	dir  string
}

func (s subTree) Stat(name string) (Entry, error)         { return s.tree.Stat(join(s.dir, name)) }
func (s subTree) ReadDir(name string) ([]Entry, error)    { return s.tree.ReadDir(join(s.dir, name)) }
func (s subTree) Open(name string) (io.ReadCloser, error) { return s.tree.Open(join(s.dir, name)) }

// join is path.Join for paths that are clean already, which a walk of a large tree does often.
func join(dir, name string) string {
	switch {
	case dir == ".":
		return name
	case name == ".":
		return dir
	}
	return dir + "/" + name
}

// Within returns name relative to dir, and whether it is dir or lies below it.
func Within(dir, name string) (string, bool) {
	switch dir {
	case name:
		return ".", true
	case ".":
		return name, true
	}
	return strings.CutPrefix(name, dir+"/")
}

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

var errLeaves = errors.New("it leads outside")

// Follow resolves the links in name, and returns where it leads. An absolute link starts at the tree's root.
func Follow(tree Tree, name string) (string, Entry, error) {
	return follow(tree, name, func(string, Entry) error { return nil })
}

// follow calls visit for each folder and link on the way, and for the file at the end.
func follow(tree Tree, name string, visit func(string, Entry) error) (string, Entry, error) {
	at, entry, links, absolute := ".", Entry{Kind: Folder}, 0, false
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		switch {
		case part == "" || part == ".":
			continue
		case entry.Kind != Folder:
			return "", Entry{}, fs.ErrNotExist
		case part == ".." && at == ".":
			return "", Entry{}, errLeaves
		case part == "..":
			at = path.Dir(at)
			continue
		}
		next := join(at, part)
		found, err := tree.Stat(next)
		if absolute && errors.Is(err, fs.ErrNotExist) {
			err = errLeaves
		}
		if err == nil {
			err = visit(next, found)
		}
		if err != nil {
			return "", Entry{}, err
		}
		if found.Kind != Link {
			at, entry = next, found
			continue
		}
		if links++; links > maxLinks {
			return "", Entry{}, fault.Invalid("%s: its links form a cycle", name)
		}
		if path.IsAbs(found.Target) {
			at, absolute = ".", true
		}
		rest = append(strings.Split(found.Target, "/"), rest...)
	}
	return at, entry, nil
}

// IsAbsent reports whether Follow found nothing inside the tree.
func IsAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errLeaves) }

// maxTextSize bounds Dockerfiles, configs, scripts and pin files. PyTorch's largest is under 30 kB.
const maxTextSize = 1 << 20

// ReadText returns a small text file without its byte order mark, following links.
func ReadText(tree Tree, name string) ([]byte, error) {
	at, entry, err := Follow(tree, name)
	if err != nil {
		return nil, err
	}
	if !entry.HasContent() {
		return nil, fault.Invalid("%s is a folder, not a file", path.Base(name))
	}
	file, err := tree.Open(at)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTextSize+1))
	if len(text) > maxTextSize {
		return nil, fault.Invalid("%s is over the limit of 1 MiB", path.Base(name))
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err
}
