package dockerctx

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// errLeaves means that a path, or a link in it, leads out of the tree.
var errLeaves = errors.New("it leads outside")

// IsAbsent reports whether an error of Follow means that there is no such file inside the tree.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errLeaves)
}

// Follow resolves the links in name, and returns where it leads. An absolute link starts at the tree's root.
func Follow(tree Tree, name string) (string, Entry, error) {
	return follow(tree, name, func(File) {})
}

// Trace is Follow, and also returns the links on the way.
func Trace(tree Tree, name string) (links []File, end File, err error) {
	end.Path, end.Entry, err = follow(tree, name, func(file File) {
		if file.Kind == Link {
			links = append(links, file)
		}
	})
	return links, end, err
}

// follow is Follow, and calls visit for each folder and link on the way and for the file at the end.
func follow(tree Tree, name string, visit func(File)) (string, Entry, error) {
	var (
		resolved    = "."
		current     = Entry{Kind: Folder} // what is at resolved
		parts       = strings.Split(name, "/")
		links       int
		sawAbsolute bool
	)
	for len(parts) > 0 {
		part := parts[0]
		parts = parts[1:]
		switch {
		case part == "" || part == ".":
			continue
		case current.Kind != Folder:
			return "", Entry{}, fs.ErrNotExist
		case part == ".." && resolved == ".":
			return "", Entry{}, errLeaves
		case part == "..":
			resolved = path.Dir(resolved)
			continue
		}

		next := join(resolved, part)
		entry, err := tree.Stat(next)
		if sawAbsolute && errors.Is(err, fs.ErrNotExist) {
			// The absolute link most likely names a file of the host.
			return "", Entry{}, errLeaves
		}
		if err != nil {
			return "", Entry{}, err
		}
		visit(File{Path: next, Entry: entry})
		if entry.Kind != Link {
			resolved = next
			current = entry
			continue
		}

		links++
		if links > maxLinks {
			return "", Entry{}, fault.Invalid("%s: its links form a cycle", name)
		}
		if path.IsAbs(entry.Target) {
			resolved = "."
			sawAbsolute = true
		}
		parts = append(strings.Split(entry.Target, "/"), parts...)
	}
	return resolved, current, nil
}
