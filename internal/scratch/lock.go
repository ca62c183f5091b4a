package scratch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = 25 * time.Millisecond

// Lock waits for the exclusive lock at path. It calls waiting first if someone else holds it.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	return wait(ctx, path, func(lock *flock.Flock, ctx context.Context, poll time.Duration) (bool, error) {
		if locked, err := lock.TryLock(); locked || err != nil {
			return locked, err
		}
		waiting()
		return lock.TryLockContext(ctx, poll)
	})
}

// Share waits for a lock at path that only excludes the exclusive one.
func Share(ctx context.Context, path string) (unlock func(), err error) {
	return wait(ctx, path, (*flock.Flock).TryRLockContext)
}

// TryLock takes the exclusive lock at path if it is free.
func TryLock(path string) (unlock func(), ok bool) {
	lock := open(path)
	ok, _ = lock.TryLock() // An error means no lock, like a holder does.
	return func() { lock.Close() }, ok
}

func wait(ctx context.Context, path string, take func(*flock.Flock, context.Context, time.Duration) (bool, error)) (func(), error) {
	lock := open(path)
	if _, err := take(lock, ctx, lockPoll); err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { lock.Close() }, nil
}

func open(path string) *flock.Flock {
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // Taking the lock reports what is wrong.
	return flock.New(path)
}
