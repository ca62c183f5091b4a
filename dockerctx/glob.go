package dockerctx

import (
	"path"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// EscapeGlob returns the pattern that matches only name.
func EscapeGlob(name string) string {
	return strings.NewReplacer(`\`, `[\\]`, "*", "[*]", "?", "[?]", "[", "[[]").Replace(name)
}

func hasWildcard(pattern string) bool {
	return strings.ContainsAny(pattern, "*?[")
}

// fixedDir returns the folder above the first wildcard of a pattern.
func fixedDir(pattern string) string {
	for hasWildcard(pattern) {
		pattern = path.Dir(pattern)
	}
	return pattern
}

// Glob returns the paths that match a clean pattern part by part. A pattern with no wildcard is returned as it is.
// It follows links as a shell does.
func Glob(tree Tree, pattern string) ([]string, error) {
	return globber{tree: tree, entersLinks: true}.glob(pattern)
}

// GlobSource is Glob for the source of a COPY, where no link is followed from the first wildcard on.
func GlobSource(tree Tree, pattern string) ([]string, error) {
	return globber{tree: tree, entersLinks: false}.glob(pattern)
}

type globber struct {
	tree        Tree
	entersLinks bool // go on below a link that was matched
}

func (g globber) glob(pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	files, err := g.match(pattern)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range files {
		names = append(names, file.Path)
	}
	return names, nil
}

// match returns the files that match a pattern that has a wildcard.
func (g globber) match(pattern string) ([]File, error) {
	dirs, err := g.matchDirs(path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var matches []File
	for _, dir := range dirs {
		entries, err := g.readDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			matched, err := path.Match(path.Base(pattern), entry.Name)
			if err != nil {
				return nil, fault.Invalid("the pattern %q is malformed: write a literal [ as [[]", pattern)
			}
			if matched {
				matches = append(matches, File{Path: join(dir, entry.Name), Entry: entry})
			}
		}
	}
	return matches, nil
}

// matchDirs returns the paths to search for the part of a pattern that comes after this one.
func (g globber) matchDirs(pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	files, err := g.match(pattern)
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, file := range files {
		if file.Kind != Link || g.entersLinks {
			dirs = append(dirs, file.Path)
		}
	}
	return dirs, nil
}

// readDir lists the folder that dir leads to. It returns nothing if dir leads to no folder.
func (g globber) readDir(dir string) ([]Entry, error) {
	resolved, entry, err := Follow(g.tree, dir)
	if IsAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if entry.Kind != Folder {
		return nil, nil
	}
	return g.tree.ReadDir(resolved)
}
