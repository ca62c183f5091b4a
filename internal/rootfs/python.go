package rootfs

import (
	"encoding/binary"
	"io"
)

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
