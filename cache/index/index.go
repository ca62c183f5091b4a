// Package index remembers where the image of a key was put. It is only ever a hint: a hit is confirmed where
// the image lives, so an index that is damaged, locked or gone costs time and never fails a command.
package index

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"go.etcd.io/bbolt"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
)

// Place is a kind of place that holds images.
type Place string

// The places.
const (
	Engine   Place = "engine"
	Store    Place = "store"
	Registry Place = "registry"
)

// Entry says that a place had the image of a key.
type Entry struct {
	Place     Place      `json:"place"`
	Ref       string     `json:"ref"`
	Digest    string     `json:"digest,omitempty"`    // of the manifest, once it has one
	ImageID   string     `json:"imageID,omitempty"`   // in the engine
	Short     string     `json:"short,omitempty"`     // another reference that imgkey gave it there
	LocalTags []string   `json:"localTags,omitempty"` // what other tools call it
	Used      time.Time  `json:"used"`
	Meta      cache.Meta `json:"meta"`
	// Owner is the project that put it there, whichever project built it.
	Owner string `json:"owner,omitempty"`
	// Preferred marks a forced build that was not published, which the registry's older image must not displace.
	Preferred bool `json:"preferred,omitempty"`
}

// bucket holds the entries under KEY, PLACE and REF. Its name carries the format's version.
var bucket = []byte("images/1")

// useInterval spares most hits a write: prune has no need of a finer time of last use.
const useInterval = time.Hour

var errChecksum = errors.New("an entry fails its checksum")

func (e Entry) id() []byte { return []byte(string(e.Meta.Key) + " " + string(e.Place) + " " + e.Ref) }

// Find returns the entries of a key.
func (x *Index) Find(key hashing.Key) []Entry { return x.scan([]byte(key + " ")) }

// All returns every entry.
func (x *Index) All() []Entry { return x.scan(nil) }

func (x *Index) scan(prefix []byte) []Entry {
	var entries []Entry
	ok := x.view(func(images *bbolt.Bucket) error {
		cursor := images.Cursor()
		for id, value := cursor.Seek(prefix); id != nil && bytes.HasPrefix(id, prefix); id, value = cursor.Next() {
			var entry Entry
			// bbolt checks its own structure, but not values.
			if len(value) < crc32.Size || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[crc32.Size:]) ||
				json.Unmarshal(value[crc32.Size:], &entry) != nil || !bytes.Equal(id, entry.id()) {
				return errChecksum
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
		value, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		return images.Put(entry.id(), append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(value)), value...))
	})
}

// Touch notes that an entry was of use.
func (x *Index) Touch(entry Entry, now time.Time) {
	if now.Sub(entry.Used) > useInterval {
		entry.Used = now
		x.Record(entry)
	}
}

// Forget removes an entry.
func (x *Index) Forget(entry Entry) {
	x.update(func(images *bbolt.Bucket) error { return images.Delete(entry.id()) })
}
