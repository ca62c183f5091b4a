package hashing

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"

	"github.com/imgkey/imgkey/dockerctx"
)

// A memo file is memoHeader, then rows, then the CRC-32 of all that.
// A row is a stamp (inode, size, mtime, ctime) and a digest. Numbers are little-endian.
const (
	memoHeader = "imgkey digests 1\n"
	stampSize  = 4 * 8
	rowSize    = stampSize + sha256.Size
)

// rows is a table of stamps and digests. It stays in its stored form, so that loading it takes no parsing.
type rows []byte

// decodeRows returns the rows of a memo file, or false if the file is damaged.
func decodeRows(data []byte) (rows, bool) {
	if len(data) < crc32.Size {
		return nil, false
	}
	body := data[:len(data)-crc32.Size]
	checksum := binary.LittleEndian.Uint32(data[len(body):])
	if checksum != crc32.ChecksumIEEE(body) {
		return nil, false
	}
	table, ok := bytes.CutPrefix(body, []byte(memoHeader))
	if !ok || len(table)%rowSize != 0 {
		return nil, false
	}
	return table, true
}

// encode returns a memo file that holds the rows with these indexes.
func (r rows) encode(indexes []int) []byte {
	data := make([]byte, 0, len(memoHeader)+len(indexes)*rowSize+crc32.Size)
	data = append(data, memoHeader...)
	for _, i := range indexes {
		data = append(data, r.row(i)...)
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// add appends a row for a file, and returns its index.
func (r *rows) add(file *dockerctx.File) int {
	index := r.count()
	stamp := encodeStamp(file.Stamp)
	*r = append(*r, stamp[:]...)
	*r = append(*r, file.Digest[:]...)
	return index
}

func (r rows) count() int {
	return len(r) / rowSize
}

func (r rows) row(i int) []byte {
	return r[i*rowSize : (i+1)*rowSize]
}

func (r rows) inode(i int) uint64 {
	return binary.LittleEndian.Uint64(r.row(i))
}

func (r rows) digest(i int) [sha256.Size]byte {
	return [sha256.Size]byte(r.row(i)[stampSize:])
}

// hasStamp reports whether row i exists and has this stamp.
func (r rows) hasStamp(i int, stamp dockerctx.Stamp) bool {
	return i < r.count() && [stampSize]byte(r.row(i)) == encodeStamp(stamp)
}

func encodeStamp(stamp dockerctx.Stamp) [stampSize]byte {
	var encoded [stampSize]byte
	binary.LittleEndian.PutUint64(encoded[0:], stamp.Inode)
	binary.LittleEndian.PutUint64(encoded[8:], uint64(stamp.Size))
	binary.LittleEndian.PutUint64(encoded[16:], uint64(stamp.Modified))
	binary.LittleEndian.PutUint64(encoded[24:], uint64(stamp.InodeChange))
	return encoded
}
