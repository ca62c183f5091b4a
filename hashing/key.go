// Package hashing turns what a build reads into its key, and tells how two keys' inputs differ.
// It needs no network, engine or clock, and knows nothing of where images are kept.
package hashing

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// digestPrefix starts every digest that this package prints.
const digestPrefix = "sha256:"

// shortKeyLength is as long as a git commit's id, and leaves room in a tag for a variant.
const shortKeyLength = 40

// Key identifies an image by its inputs: "sha256:" and 64 hex digits. It is not the digest of any image.
type Key string

// Hex returns the key's digits.
func (k Key) Hex() string {
	return strings.TrimPrefix(string(k), digestPrefix)
}

// Short returns the 40 digits that go into a tag.
func (k Key) Short() string {
	digits := k.Hex()
	return digits[:min(shortKeyLength, len(digits))]
}

// Key hashes the canonical text of the inputs.
func (in Inputs) Key() Key {
	hash := sha256.New()
	_ = in.WriteText(hash) // Writing to a hash never fails.
	return Key(digestPrefix + hex.EncodeToString(hash.Sum(nil)))
}

// Text returns the digest of a value that must not be shown, such as an environment variable's.
func Text(value string) string {
	sum := sha256.Sum256([]byte(value))
	return digestPrefix + hex.EncodeToString(sum[:])
}
