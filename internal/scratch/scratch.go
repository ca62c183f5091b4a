// Package scratch makes temporary folders that can be told from those of a killed process,
// and takes the file locks by which processes on one machine stay out of each other's way.
package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// Dir is a temporary folder, locked for as long as its owner lives.
type Dir struct {
	Path string
	lock *flock.Flock
}

// New makes a folder under parent with a name that has never been used.
func New(parent string) (*Dir, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return nil, err
	}
	for {
		path := filepath.Join(parent, strings.ToLower(rand.Text()[:16]))
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		// Until it is locked the folder looks abandoned, and a prune may take it: then make another.
		dir := at(path)
		locked, err := dir.lock.TryLock()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			dir.Remove()
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
		if _, err := os.Stat(path); locked && err == nil {
			return dir, nil
		}
		dir.Release()
	}
}

// Claim takes over a folder whose owner is gone. It reports false while the owner lives.
func Claim(path string) (*Dir, bool) {
	dir := at(path)
	locked, _ := dir.lock.TryLock() // A folder that cannot be locked is nobody's to take.
	return dir, locked
}

func at(path string) *Dir { return &Dir{Path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY))} }

// InUse reports whether the owner of a folder lives.
func InUse(path string) bool {
	dir, free := Claim(path)
	dir.Release()
	_, err := os.Stat(path)
	return !free && err == nil
}

// Release gives up the folder and leaves it in place.
func (d *Dir) Release() { d.lock.Close() }

// Remove deletes the folder. What it cannot delete is left for prune.
func (d *Dir) Remove() {
	os.RemoveAll(d.Path)
	d.Release()
}
