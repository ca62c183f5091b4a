package gitsource

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// sealPrefix is the version of a seal. A checkout with an older one may hold Git LFS pointers, and is fetched again.
const sealPrefix = "2 "

// Seal returns a digest of the names, sizes and change times of a checkout's files. Any later write changes it.
func Seal(dir string) (string, error) {
	files, err := listFiles(dir)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintln(hash, file.Path, file.Kind, file.Target, file.Stamp.Size, file.Stamp.InodeChange)
	}
	return sealPrefix + hex.EncodeToString(hash.Sum(nil)), nil
}

// IsSeal reports whether text is a seal of the current version.
func IsSeal(text []byte) bool {
	return strings.HasPrefix(string(text), sealPrefix)
}

// Freshen sets the times of a checkout's files to now, as a new checkout would have them, and returns its new seal.
func Freshen(dir string) (string, error) {
	files, err := listFiles(dir)
	if err != nil {
		return "", err
	}
	if err := dockerctx.Redate(dir, files); err != nil {
		return "", err
	}
	return Seal(dir)
}
