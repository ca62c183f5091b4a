package scratch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// lockPoll is how often a waiter tries again. A blocking flock could not be cancelled.
const lockPoll = 25 * time.Millisecond

// Lock waits for the exclusive lock at path. If someone else holds it, Lock calls waiting first.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	lock := newLock(path)
	locked, err := lock.TryLock()
	if err != nil {
		return nil, lockError(path, err)
	}
	if !locked {
		waiting()
		if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
			return nil, lockError(path, err)
		}
	}
	return func() { lock.Close() }, nil
}

// Share waits for a shared lock at path.
func Share(ctx context.Context, path string) (unlock func(), err error) {
	lock := newLock(path)
	if _, err := lock.TryRLockContext(ctx, lockPoll); err != nil {
		return nil, lockError(path, err)
	}
	return func() { lock.Close() }, nil
}

// TryLock takes the exclusive lock at path if it is free. It is safe to call unlock either way.
func TryLock(path string) (unlock func(), ok bool) {
	lock := newLock(path)
	ok, _ = lock.TryLock() // A lock that cannot be taken counts as held.
	return func() { lock.Close() }, ok
}

// IsLocked reports whether someone holds the lock at path.
func IsLocked(path string) bool {
	unlock, free := TryLock(path)
	unlock()
	return !free
}

func newLock(path string) *flock.Flock {
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // If this fails, so does taking the lock.
	return flock.New(path)
}

func lockError(path string, err error) error {
	return fmt.Errorf("locking %s: %w", path, err)
}
