package dockerctx

import (
	"crypto/sha256"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/internal/fault"
)

// maxFiles bounds a context. All of PyTorch with its submodules is a tenth of it.
var maxFiles int64 = 1_000_000

// File is a path that a build reads.
type File struct {
	Path string
	Entry
	Digest [sha256.Size]byte // of the content; package hashing fills it in
}

// walker lists a folder and all below it, on every core.
type walker struct {
	tree    Tree
	count   atomic.Int64
	workers errgroup.Group
}

type listing struct {
	entries []Entry
	folders []*listing // one for each entry that is a folder
}

// Walk returns what lies below dir, each folder before its files.
func Walk(tree Tree, dir string) ([]File, error) { return appendWalk(nil, tree, ".", dir) }

// appendWalk adds the files below dir, with base put before their paths.
func appendWalk(files []File, tree Tree, base, dir string) ([]File, error) {
	w := &walker{tree: tree}
	w.workers.SetLimit(2 * runtime.GOMAXPROCS(0))
	var root listing
	w.workers.Go(func() error { return w.list(dir, &root) })
	if err := w.workers.Wait(); err != nil {
		return nil, err
	}
	return root.flatten(slices.Grow(files, int(w.count.Load())), join(base, dir)), nil
}

func (w *walker) list(dir string, into *listing) (err error) {
	if into.entries, err = w.tree.ReadDir(dir); err != nil {
		return err
	}
	if w.count.Add(int64(len(into.entries))) > maxFiles {
		return fault.Invalid("the build reads more than %d files: copy less, or list the rest in .dockerignore", maxFiles)
	}
	for _, entry := range into.entries {
		if entry.Kind != Folder {
			continue
		}
		folder := &listing{}
		into.folders = append(into.folders, folder)
		descend := func() error { return w.list(join(dir, entry.Name), folder) }
		if !w.workers.TryGo(descend) {
			if err := descend(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *listing) flatten(files []File, dir string) []File {
	folders := l.folders
	for _, entry := range l.entries {
		name := join(dir, entry.Name)
		files = append(files, File{Path: name, Entry: entry})
		if entry.Kind == Folder {
			files, folders = folders[0].flatten(files, name), folders[1:]
		}
	}
	return files
}

// Sorted puts files in the order of a walk, and drops repeats.
func Sorted(files []File) []File {
	slices.SortFunc(files, func(a, b File) int { return comparePaths(a.Path, b.Path) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}

// comparePaths orders paths part by part, as if the slash were the lowest byte.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// EscapeGlob returns the pattern that matches only name.
func EscapeGlob(name string) string {
	return strings.NewReplacer(`\`, `[\\]`, "*", "[*]", "?", "[?]", "[", "[[]").Replace(name)
}

// Glob returns the paths that match a clean pattern part by part. A pattern with no wildcard is returned as it is.
// It follows links as a shell does.
func Glob(tree Tree, pattern string) ([]string, error) { return glob(tree, pattern, Glob, true) }

// GlobSource is Glob for the source of a COPY, where no link is followed from the first wildcard on.
func GlobSource(tree Tree, pattern string) ([]string, error) {
	return glob(tree, pattern, globNoLinks, true)
}

func globNoLinks(tree Tree, pattern string) ([]string, error) {
	return glob(tree, pattern, globNoLinks, false)
}

// glob matches the last part of a pattern in the folders that findDirs gives for the rest.
func glob(tree Tree, pattern string, findDirs func(Tree, string) ([]string, error), matchLinks bool) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	dirs, err := findDirs(tree, path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var matches []string
	for _, dir := range dirs {
		at, entry, err := Follow(tree, dir)
		if IsAbsent(err) || err == nil && entry.Kind != Folder {
			continue
		} else if err != nil {
			return nil, err
		}
		entries, err := tree.ReadDir(at)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			matched, err := path.Match(path.Base(pattern), entry.Name)
			if err != nil {
				return nil, fault.Invalid("the pattern %q is malformed: write a literal [ as [[]", pattern)
			}
			if matched && (matchLinks || entry.Kind != Link) {
				matches = append(matches, join(dir, entry.Name))
			}
		}
	}
	return matches, nil
}
