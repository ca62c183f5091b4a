// Package index remembers where the image of a key was put. It is only ever a hint: a hit is confirmed where
// the image lives, so an index that is damaged, locked or gone costs time and never fails a command.
package index

import (
	"bytes"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/ui"
)

// touchInterval spares most hits a write. Prune needs no finer time of last use.
const touchInterval = time.Hour

// Index is a bbolt file of entries. The file is open only during a transaction, so that processes can share it.
// An Index is safe for concurrent use.
type Index struct {
	path string
	log  *ui.Log

	mu       sync.Mutex // spares goroutines the polling of the file lock
	timedOut bool       // another process has held the file too long, so this one does without it
}

// New returns the index at path, which need not exist.
func New(path string, log *ui.Log) *Index {
	return &Index{path: path, log: log}
}

// Find returns the entries of a key.
func (x *Index) Find(key hashing.Key) []Entry {
	return x.scan([]byte(key + " "))
}

// All returns every entry.
func (x *Index) All() []Entry {
	return x.scan(nil)
}

// scan returns the entries whose IDs start with prefix, or nil if the index cannot be read.
func (x *Index) scan(prefix []byte) []Entry {
	var entries []Entry
	ok := x.view(func(images *bbolt.Bucket) error {
		cursor := images.Cursor()
		for id, value := cursor.Seek(prefix); id != nil && bytes.HasPrefix(id, prefix); id, value = cursor.Next() {
			entry, err := decodeEntry(id, value)
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		return nil
	})
	if !ok {
		return nil
	}
	return entries
}

// Record adds an entry, or replaces the one for the same key, place and reference.
func (x *Index) Record(entry Entry) {
	x.update(func(images *bbolt.Bucket) error {
		value, err := entry.encode()
		if err != nil {
			return err
		}
		return images.Put(entry.id(), value)
	})
}

// Touch updates an entry's time of last use, unless that is recent.
func (x *Index) Touch(entry Entry, now time.Time) {
	if now.Sub(entry.Used) > touchInterval {
		entry.Used = now
		x.Record(entry)
	}
}

// Forget removes an entry.
func (x *Index) Forget(entry Entry) {
	x.update(func(images *bbolt.Bucket) error {
		return images.Delete(entry.id())
	})
}
