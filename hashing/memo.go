package hashing

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/safefile"
)

// A memo file is memoHeader, then rows, then the CRC-32 of all that. A row is a stamp and a digest.
const (
	memoHeader = "imgkey digests 1\n"
	stampSize  = 32
	rowSize    = stampSize + sha256.Size
)

// tick is the coarsest timestamp of a file system in use (FAT's). A file that changed less than a tick ago
// could change again and keep its stamp, so its digest is not remembered yet.
const tick = 2 * time.Second

// spareRows is how many rows that this run had no use for are kept, for other images of the same context.
const spareRows = 200_000

// Memo remembers the digests of files on disk by their stamps. It is safe for concurrent use.
type Memo struct {
	path    string
	settled int64 // stamps before this time can be trusted

	mu      sync.Mutex
	rows    []byte
	byInode map[uint64]int // built only when a file is not in the row after the last one found
	cursor  int
	used    []int
	changed bool
}

// OpenMemo reads the memo at path; now is a time before any of the files was looked at.
// The memo is usable even with an error, which says why it starts empty.
func OpenMemo(path string, now time.Time) (*Memo, error) {
	m := &Memo{path: path, settled: now.Add(-tick).UnixNano()}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	} else if err != nil {
		return m, err
	}
	end := max(0, len(data)-crc32.Size)
	rows, ok := bytes.CutPrefix(data[:end], []byte(memoHeader))
	if !ok || len(rows)%rowSize != 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		m.changed = true
		return m, fmt.Errorf("%s is damaged", path)
	}
	m.rows = rows
	return m, nil
}

func appendStamp(row []byte, s dockerctx.Stamp) []byte {
	for _, field := range [...]uint64{s.Inode, uint64(s.Size), uint64(s.Modified), uint64(s.InodeChange)} {
		row = binary.LittleEndian.AppendUint64(row, field)
	}
	return row
}

// recall fills in the digests that it has, and returns the files that still need one.
func (m *Memo) recall(files []dockerctx.File) (pending []*dockerctx.File) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
	}
	for i := range files {
		if file := &files[i]; file.HasContent() && (m == nil || !m.find(file)) {
			pending = append(pending, file)
		}
	}
	return pending
}

// find tries the next row first: rows are saved in the order of use, and most runs repeat the last.
func (m *Memo) find(file *dockerctx.File) bool {
	var buffer [stampSize]byte
	stamp := appendStamp(buffer[:0], file.Stamp)
	at := m.cursor
	if !bytes.HasPrefix(m.rows[at:], stamp) {
		if m.byInode == nil {
			m.byInode = make(map[uint64]int, len(m.rows)/rowSize)
			for at := len(m.rows) - rowSize; at >= 0; at -= rowSize {
				m.byInode[binary.LittleEndian.Uint64(m.rows[at:])] = at
			}
		}
		if at = m.byInode[file.Stamp.Inode]; !bytes.HasPrefix(m.rows[at:], stamp) {
			return false
		}
	}
	m.cursor, m.used = at+rowSize, append(m.used, at)
	copy(file.Digest[:], m.rows[at+stampSize:])
	return true
}

func (m *Memo) remember(files []*dockerctx.File) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range files {
		if s := file.Stamp; s.Inode != 0 && max(s.Modified, s.InodeChange) < m.settled {
			if m.byInode != nil {
				m.byInode[s.Inode] = len(m.rows)
			}
			m.used, m.changed = append(m.used, len(m.rows)), true
			m.rows = append(appendStamp(m.rows, s), file.Digest[:]...)
		}
	}
}

// Save writes the memo if it has learnt something.
func (m *Memo) Save() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.changed {
		return nil
	}
	data, saved := []byte(memoHeader), make(map[uint64]bool, len(m.used))
	keep := func(at int) {
		if inode := binary.LittleEndian.Uint64(m.rows[at:]); !saved[inode] {
			saved[inode], data = true, append(data, m.rows[at:at+rowSize]...)
		}
	}
	for _, at := range m.used {
		keep(at)
	}
	for at, limit := 0, len(saved)+spareRows; at < len(m.rows) && len(saved) < limit; at += rowSize {
		keep(at)
	}
	m.changed = false
	return safefile.WriteUnsynced(m.path, binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}
