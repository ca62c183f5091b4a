package rootfs

import (
	"encoding/binary"
	"io"
)

// maxPycFlags is the highest value of the flags in a .pyc's header (PEP 552).
const maxPycFlags = 3

// readCompiledAt returns the source's mtime from a .pyc's header, or 0 if it holds none.
func readCompiledAt(pyc io.Reader) int64 {
	var header [3]uint32
	if err := binary.Read(pyc, binary.LittleEndian, &header); err != nil {
		return 0
	}
	switch {
	case header[1] == 0: // Since Python 3.7: magic, flags, mtime.
		return int64(header[2])
	case header[1] <= maxPycFlags: // The flags say that the source is checked by its hash.
		return 0
	default: // Before Python 3.7: magic, mtime, size.
		return int64(header[1])
	}
}
