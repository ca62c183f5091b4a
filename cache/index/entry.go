package index

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"github.com/imgkey/imgkey/cache"
)

// Place is a kind of place that holds images.
type Place string

// The kinds of place.
const (
	Engine   Place = "engine"
	Store    Place = "store"
	Registry Place = "registry"
	Stub     Place = "stub" // in the engine, for an image whose files are fetched as they are read
)

// Entry says that a place had the image of a key. It is a stored format: see docs/how-it-works/formats.md.
type Entry struct {
	Place     Place      `json:"place"`
	Ref       string     `json:"ref"`
	Digest    string     `json:"digest,omitempty"`    // of the manifest, if the image has one
	ImageID   string     `json:"imageID,omitempty"`   // in the engine
	Short     string     `json:"short,omitempty"`     // the short reference that imgkey gave it in the engine
	LocalTags []string   `json:"localTags,omitempty"` // the references by which other tools know it
	Used      time.Time  `json:"used"`
	Meta      cache.Meta `json:"meta"`
	// Owner is the project that put the image there, whichever project built it.
	Owner string `json:"owner,omitempty"`
	// Preferred marks a forced build that was not published. The registry's older image must not replace it.
	Preferred bool `json:"preferred,omitempty"`
}

var errChecksum = errors.New("an entry fails its checksum")

// id returns the entry's key in the bucket: "KEY PLACE REF".
func (e Entry) id() []byte {
	return []byte(string(e.Meta.Key) + " " + string(e.Place) + " " + e.Ref)
}

// encode returns the entry's JSON after its CRC-32. bbolt checks its own structure, but not the values.
func (e Entry) encode() ([]byte, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	checksum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(text))
	return append(checksum, text...), nil
}

// decodeEntry is the reverse of encode. It also checks that the entry belongs under id.
func decodeEntry(id, value []byte) (Entry, error) {
	if len(value) < crc32.Size {
		return Entry{}, errChecksum
	}
	checksum := binary.BigEndian.Uint32(value)
	text := value[crc32.Size:]
	if checksum != crc32.ChecksumIEEE(text) {
		return Entry{}, errChecksum
	}

	var entry Entry
	if err := json.Unmarshal(text, &entry); err != nil {
		return Entry{}, errChecksum
	}
	if !bytes.Equal(id, entry.id()) {
		return Entry{}, errChecksum
	}
	return entry, nil
}
