package pack

import (
	"encoding/binary"
	"io"
	"path"
	"slices"
	"strings"
)

// A .pyc is valid only while its source has the mtime that it records, so that is one mtime a delta must keep.

// readCompiledAt returns the mtime in a .pyc's header. It is the third word since Python 3.7, where the second is 0,
// or up to 3 for a file that is checked by hash instead. Before that it was the second.
func readCompiledAt(pyc io.Reader) int64 {
	var header [3]uint32
	if binary.Read(pyc, binary.LittleEndian, &header) != nil {
		return 0
	}
	switch flags := header[1]; {
	case flags == 0:
		return int64(header[2])
	case flags > 3:
		return int64(flags)
	}
	return 0
}

// compiledTimes holds, by the path of a Python source, the mtimes that its .pyc files record.
type compiledTimes map[string][]int64

func (r rootFS) compiledTimes() compiledTimes {
	times := compiledTimes{}
	for name, file := range r.all() {
		if dir, base := path.Split(name); file.compiledAt != 0 {
			module, _, _ := strings.Cut(base, ".")
			source := r.follow(strings.TrimSuffix(dir, "__pycache__/") + module + ".py")
			times[source] = append(times[source], file.compiledAt)
		}
	}
	return times
}

// tellApart reports whether Python would trust a .pyc of the source under one mtime and not under the other.
func (c compiledTimes) tellApart(source string, a, b int64) bool {
	return a != b && (slices.Contains(c[source], a) || slices.Contains(c[source], b))
}
