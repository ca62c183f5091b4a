package pack

import (
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// pycTimes holds, by the path of a Python source, the mtimes that its .pyc files record.
//
// A delta ignores mtimes, but Python uses a .pyc only while its source has the recorded one.
type pycTimes map[string][]int64

func pycTimesOf(tree rootfs.FS) pycTimes {
	times := pycTimes{}
	for name, file := range tree.All() {
		if file.CompiledAt == 0 {
			continue
		}
		source := tree.Follow(sourceOfPyc(name))
		times[source] = append(times[source], file.CompiledAt)
	}
	return times
}

// sourceOfPyc returns lib/m.py for lib/__pycache__/m.cpython-311.pyc, or for lib/m.pyc.
func sourceOfPyc(pyc string) string {
	dir, base := path.Split(pyc)
	module, _, _ := strings.Cut(base, ".")
	return strings.TrimSuffix(dir, "__pycache__/") + module + ".py"
}

// mtimeMatters reports whether Python would use a .pyc of the source under one mtime and not under the other.
func (p pycTimes) mtimeMatters(source string, a, b int64) bool {
	if a == b {
		return false
	}
	return slices.Contains(p[source], a) || slices.Contains(p[source], b)
}
