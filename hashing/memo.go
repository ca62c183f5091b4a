package hashing

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/safefile"
)

// timestampResolution is the coarsest of any file system in use (FAT's). A file that changed more recently
// could change again and keep its stamp, so its digest is not remembered yet.
const timestampResolution = 2 * time.Second

// maxUnusedRows is how many rows that this run did not use are kept, for other images of the same context.
const maxUnusedRows = 200_000

// Memo remembers the digests of files on disk by their stamps. It is safe for concurrent use.
type Memo struct {
	path          string
	trustedBefore int64 // in Unix nanoseconds; a later stamp is too recent to remember

	mu      sync.Mutex
	rows    rows
	next    int            // the row after the last one found
	byInode map[uint64]int // built only once a file is not in the next row
	used    []int          // the rows that this run found or added, in order
	changed bool           // the file needs saving
}

// OpenMemo reads the memo at path. The time now must be from before any of the files was looked at.
// The memo is usable even with an error, which says why it starts empty.
func OpenMemo(path string, now time.Time) (*Memo, error) {
	m := &Memo{path: path, trustedBefore: now.Add(-timestampResolution).UnixNano()}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, err
	}
	table, ok := decodeRows(data)
	if !ok {
		m.changed = true // so that Save replaces the file
		return m, fmt.Errorf("%s is damaged", path)
	}
	m.rows = table
	return m, nil
}

// recall fills in the digests that the memo has, and returns the files that still need one.
func (m *Memo) recall(files []*dockerctx.File) []*dockerctx.File {
	m.mu.Lock()
	defer m.mu.Unlock()
	var missing []*dockerctx.File
	for _, file := range files {
		row, ok := m.find(file.Stamp)
		if !ok {
			missing = append(missing, file)
			continue
		}
		file.Digest = m.rows.digest(row)
		m.used = append(m.used, row)
		m.next = row + 1
	}
	return missing
}

// find returns the row that has a stamp.
func (m *Memo) find(stamp dockerctx.Stamp) (row int, ok bool) {
	// Rows are saved in the order of use and most runs repeat the last, so the next row usually matches.
	if m.rows.hasStamp(m.next, stamp) {
		return m.next, true
	}
	if m.byInode == nil {
		m.indexByInode()
	}
	row, ok = m.byInode[stamp.Inode]
	return row, ok && m.rows.hasStamp(row, stamp)
}

// indexByInode maps each inode to its first row.
func (m *Memo) indexByInode() {
	m.byInode = make(map[uint64]int, m.rows.count())
	for row := m.rows.count() - 1; row >= 0; row-- {
		m.byInode[m.rows.inode(row)] = row
	}
}

// remember adds the digests of those files whose stamps can be trusted.
func (m *Memo) remember(files []*dockerctx.File) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range files {
		if !m.trusts(file.Stamp) {
			continue
		}
		row := m.rows.add(file)
		if m.byInode != nil {
			m.byInode[file.Stamp.Inode] = row
		}
		m.used = append(m.used, row)
		m.changed = true
	}
}

// trusts reports whether any later change to a file would change this stamp.
func (m *Memo) trusts(stamp dockerctx.Stamp) bool {
	onDisk := stamp.Inode != 0 // A file of a commit has no stamp.
	return onDisk && max(stamp.Modified, stamp.InodeChange) < m.trustedBefore
}

// Save writes the memo if it has changed.
func (m *Memo) Save() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.changed {
		return nil
	}
	m.changed = false
	return safefile.WriteUnsynced(m.path, m.rows.encode(m.rowsToKeep()))
}

// rowsToKeep returns one row for each inode: first those that this run used, then up to maxUnusedRows others.
func (m *Memo) rowsToKeep() []int {
	kept := make([]int, 0, len(m.used))
	seen := make(map[uint64]bool, len(m.used))
	keep := func(row int) {
		inode := m.rows.inode(row)
		if !seen[inode] {
			seen[inode] = true
			kept = append(kept, row)
		}
	}
	for _, row := range m.used {
		keep(row)
	}
	limit := len(kept) + maxUnusedRows
	for row := range m.rows.count() {
		if len(kept) == limit {
			break
		}
		keep(row)
	}
	return kept
}
