// Package scratch makes temporary folders that can be told from those that a killed process left,
// and takes the file locks that coordinate the processes of one machine.
package scratch

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/imgkey/imgkey/internal/proc"
)

// nameLength gives a folder's name 80 random bits.
const nameLength = 16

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
		path := filepath.Join(parent, strings.ToLower(rand.Text()[:nameLength]))
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		dir := unlockedDir(path)
		locked, err := dir.lock.TryLock()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			dir.Remove()
			return nil, lockError(path, err)
		}
		if locked && exists(path) {
			return dir, nil
		}
		// The folder looked abandoned until it was locked, and a prune took it. Make another.
		dir.Release()
	}
}

// Claim takes over a folder whose owner is gone. It reports false while the owner lives.
func Claim(path string) (*Dir, bool) {
	dir := unlockedDir(path)
	locked, _ := dir.lock.TryLock() // A folder that cannot be locked counts as owned.
	return dir, locked
}

// Take makes a folder if need be, and waits until no other process owns it.
func Take(ctx context.Context, path string) (*Dir, error) {
	for {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
		dir, claimed := Claim(path)
		if claimed && exists(path) { // Its last owner may have just removed it.
			return dir, nil
		}
		dir.Release()
		if err := proc.Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
}

// InUse reports whether the owner of a folder lives.
func InUse(path string) bool {
	dir, claimed := Claim(path)
	dir.Release()
	return !claimed && exists(path)
}

// Release gives up the folder and leaves it in place.
func (d *Dir) Release() {
	d.lock.Close()
}

// Remove deletes the folder. What it cannot delete is left for prune.
func (d *Dir) Remove() {
	os.RemoveAll(d.Path)
	d.Release()
}

func unlockedDir(path string) *Dir {
	// The lock is on the folder itself, which can only be opened for reading.
	return &Dir{Path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY))}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
