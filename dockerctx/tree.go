// Package dockerctx works out what a build reads: which instructions of a Dockerfile count, which files they
// name, and how to stage exactly those for a builder. It knows nothing of keys, registries or engines.
//
// A build goes through three steps. [Analyze] follows a Dockerfile from its target, [Analysis.Select] finds the
// files that it reads in a [Tree], and [Selection.Stage] copies them to a folder.
package dockerctx

import (
	"bytes"
	"io"
	"path"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// Kind is the type of a file, as far as a build can tell. Its values appear in keys.
type Kind string

// The kinds of file. Sockets are not part of any tree, since no build can use one.
const (
	Regular    Kind = "file"
	Executable Kind = "exec"
	Folder     Kind = "dir"
	Link       Kind = "link"
	Pipe       Kind = "pipe"
	Device     Kind = "device" // It cannot be staged.
)

// Mode returns the permissions that a file of this kind has in a git checkout under umask 022.
func (k Kind) Mode() Mode {
	if k == Executable || k == Folder {
		return 0o755
	}
	return 0o644
}

// Entry describes one file of a Tree.
type Entry struct {
	Name   string
	Kind   Kind
	Target string // only for a link
	Stamp  Stamp  // only for a file on disk
	OnDisk Mode   // zero where there is none, or where it cannot reach the image
}

// HasContent reports whether the entry is a file that can be opened.
func (e Entry) HasContent() bool {
	return e.Kind == Regular || e.Kind == Executable
}

func compareNames(a, b Entry) int {
	return strings.Compare(a.Name, b.Name)
}

// Stamp changes whenever the content of a file on disk may have.
type Stamp struct {
	Inode       uint64
	Size        int64
	Modified    int64 // mtime, in Unix nanoseconds
	InodeChange int64 // ctime, in Unix nanoseconds
}

// Tree is a folder of files: a work tree, a commit, or one laid over another. Paths are clean and
// slash-separated, and the root is ".". It follows no links, and is safe for concurrent use.
type Tree interface {
	Stat(name string) (Entry, error)
	ReadDir(name string) ([]Entry, error) // sorted by name
	Open(name string) (io.ReadCloser, error)
}

// Sub returns the tree below dir.
func Sub(tree Tree, dir string) Tree {
	return subTree{tree: tree, dir: dir}
}

type subTree struct {
	tree Tree
	dir  string
}

func (s subTree) Stat(name string) (Entry, error) {
	return s.tree.Stat(join(s.dir, name))
}

func (s subTree) ReadDir(name string) ([]Entry, error) {
	return s.tree.ReadDir(join(s.dir, name))
}

func (s subTree) Open(name string) (io.ReadCloser, error) {
	return s.tree.Open(join(s.dir, name))
}

// maxTextSize bounds Dockerfiles, configs, scripts and pin files. PyTorch's largest is under 30 kB.
const maxTextSize = 1 << 20

const byteOrderMark = "\uFEFF"

// ReadText returns a small text file without its byte order mark. It follows links.
func ReadText(tree Tree, name string) ([]byte, error) {
	resolved, entry, err := Follow(tree, name)
	if err != nil {
		return nil, err
	}
	if !entry.HasContent() {
		return nil, fault.Invalid("%s is not a plain file", path.Base(name))
	}
	file, err := tree.Open(resolved)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	text, err := io.ReadAll(io.LimitReader(file, maxTextSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxTextSize {
		return nil, fault.Invalid("%s is over the limit of 1 MiB", path.Base(name))
	}
	return bytes.TrimPrefix(text, []byte(byteOrderMark)), nil
}
