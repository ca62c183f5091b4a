package dockerctx

import (
	"path"
	"strings"
)

// join is a faster path.Join for paths that are already clean. A walk calls it for every file.
func join(dir, name string) string {
	switch {
	case dir == ".":
		return name
	case name == ".":
		return dir
	default:
		return dir + "/" + name
	}
}

// Within returns name relative to dir, and whether it is dir or lies below it.
func Within(dir, name string) (string, bool) {
	switch dir {
	case name:
		return ".", true
	case ".":
		return name, true
	default:
		return strings.CutPrefix(name, dir+"/")
	}
}

// isBelow reports whether name lies below dir, and is not dir itself.
func isBelow(dir, name string) bool {
	rel, ok := Within(dir, name)
	return ok && rel != "."
}

// parentDirs returns the folders above name, from the nearest to the root.
func parentDirs(name string) []string {
	var dirs []string
	for name != path.Dir(name) {
		name = path.Dir(name)
		dirs = append(dirs, name)
	}
	return dirs
}

// inContext cleans a source path as the builder does: a ".." cannot climb above the context.
func inContext(name string) string {
	return path.Join(".", path.Clean("/"+name))
}

// comparePaths orders paths part by part, as if the slash were the lowest byte.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
			continue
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
