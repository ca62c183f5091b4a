package pack

import (
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// A .pyc is valid only while its source has the mtime that it records, so that is one mtime a delta must keep.

// compiledTimes holds, by the path of a Python source, the mtimes that its .pyc files record.
type compiledTimes map[string][]int64

func compiledTimesOf(r rootfs.FS) compiledTimes {
	times := compiledTimes{}
	for name, file := range r.All() {
		if dir, base := path.Split(name); file.CompiledAt != 0 {
			module, _, _ := strings.Cut(base, ".")
			source := r.Follow(strings.TrimSuffix(dir, "__pycache__/") + module + ".py")
			times[source] = append(times[source], file.CompiledAt)
		}
	}
	return times
}

// tellApart reports whether Python would trust a .pyc of the source under one mtime and not under the other.
func (c compiledTimes) tellApart(source string, a, b int64) bool {
	return a != b && (slices.Contains(c[source], a) || slices.Contains(c[source], b))
}
