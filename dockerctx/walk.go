package dockerctx

import (
	"cmp"
	"crypto/sha256"
	"path"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/internal/fault"
)

// maxFiles bounds a context. All of PyTorch with its submodules is a tenth of it. Tests lower it.
var maxFiles int64 = 1_000_000

// File is a path that a build reads.
type File struct {
	Path string
	Entry
	Digest [sha256.Size]byte // of the content; package hashing fills it in
	Mode   Mode              // zero unless it was set on purpose: see Modes
}

// Permissions returns the mode that the file has in a build.
func (f File) Permissions() Mode { return cmp.Or(f.Mode, f.Kind.Mode()) }

// WithFolders returns the files in the order of a walk, with the folders that lead to them.
func WithFolders(files []File) []File {
	seen := map[string]bool{".": true}
	for _, file := range files {
		for dir := path.Dir(file.Path); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			files = append(files, File{Path: dir, Entry: Entry{Name: path.Base(dir), Kind: Folder}})
		}
	}
	return Sorted(slices.DeleteFunc(files, func(file File) bool { return file.Path == "." }))
}

// Sorted puts files in the order of a walk, and drops duplicates. Of those it keeps one whose mode counts.
// It works in place.
func Sorted(files []File) []File {
	slices.SortFunc(files, func(a, b File) int {
		return cmp.Or(comparePaths(a.Path, b.Path), cmp.Compare(b.OnDisk, a.OnDisk))
	})
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}

// Walk returns what lies below dir, each folder before its files.
func Walk(tree Tree, dir string) ([]File, error) {
	return appendWalk(nil, tree, dir, dir)
}

// appendWalk appends what lies below dir to files. In their paths, prefix takes the place of dir.
func appendWalk(files []File, tree Tree, dir, prefix string) ([]File, error) {
	w := &walker{tree: tree}
	w.workers.SetLimit(2 * runtime.GOMAXPROCS(0))
	var root listing
	w.workers.Go(func() error { return w.list(dir, &root) })
	if err := w.workers.Wait(); err != nil {
		return nil, err
	}
	files = slices.Grow(files, int(w.count.Load()))
	return root.appendTo(files, prefix), nil
}

// walker lists a folder and all below it, on every core.
type walker struct {
	tree    Tree
	count   atomic.Int64 // entries listed so far
	workers errgroup.Group
}

// listing is the content of one folder. Each is filled by one worker, so it needs no lock.
type listing struct {
	entries []Entry
	folders []*listing // one for each entry that is a folder, in order
}

func (w *walker) list(dir string, into *listing) error {
	entries, err := w.tree.ReadDir(dir)
	if err != nil {
		return err
	}
	count := w.count.Add(int64(len(entries)))
	if count > maxFiles {
		return fault.Invalid("the build reads more than %d files: copy less, or list the rest in .dockerignore",
			maxFiles)
	}
	into.entries = entries
	for _, entry := range entries {
		if entry.Kind != Folder {
			continue
		}
		folder := &listing{}
		into.folders = append(into.folders, folder)
		descend := func() error { return w.list(join(dir, entry.Name), folder) }
		if w.workers.TryGo(descend) {
			continue
		}
		// No worker is free. Waiting for one could deadlock, so do the work here.
		if err := descend(); err != nil {
			return err
		}
	}
	return nil
}

// appendTo appends the listing and those below it to files, depth first.
func (l *listing) appendTo(files []File, dir string) []File {
	folders := l.folders
	for _, entry := range l.entries {
		name := join(dir, entry.Name)
		files = append(files, File{Path: name, Entry: entry})
		if entry.Kind == Folder {
			files = folders[0].appendTo(files, name)
			folders = folders[1:]
		}
	}
	return files
}
