package index

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/imgkey/imgkey/internal/scratch"
)

const (
	// bucketName carries the version of the entries' format.
	bucketName = "images/1"
	// lockTimeout is how long to wait for another process. A transaction takes a millisecond, so a process that
	// holds the lock this long is stuck.
	lockTimeout = 5 * time.Second
)

func (x *Index) exists() bool {
	_, err := os.Stat(x.path)
	return err == nil
}

// view runs a read transaction, and reports whether it succeeded. It does not create the file.
func (x *Index) view(read func(*bbolt.Bucket) error) bool {
	if !x.exists() {
		return false
	}
	return x.try(func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			images := tx.Bucket([]byte(bucketName))
			if images == nil {
				return nil
			}
			return read(images)
		})
	})
}

// update runs a write transaction.
func (x *Index) update(write func(*bbolt.Bucket) error) {
	transaction := func(db *bbolt.DB) error {
		return db.Update(func(tx *bbolt.Tx) error {
			images, err := tx.CreateBucketIfNotExists([]byte(bucketName))
			if err != nil {
				return err
			}
			return write(images)
		})
	}
	if x.try(transaction) {
		return
	}
	if !x.exists() {
		// The file was damaged and has been set aside. Start a new one.
		x.try(transaction)
	}
}

// Compact rewrites the file without its free pages, which bbolt never gives back by itself.
func (x *Index) Compact() {
	if !x.exists() {
		return
	}
	x.try(func(db *bbolt.DB) error {
		temp := x.path + ".compact"
		os.Remove(temp)
		compacted, err := bbolt.Open(temp, 0o644, nil)
		if err != nil {
			return err
		}
		if err := bbolt.Compact(compacted, db, 0); err != nil {
			compacted.Close()
			return err
		}
		if err := compacted.Close(); err != nil {
			return err
		}
		return os.Rename(temp, x.path)
	})
}

// try runs work on the locked and open file, and reports whether it succeeded. A failure is only a warning.
func (x *Index) try(work func(*bbolt.DB) error) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.timedOut {
		return false
	}

	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	// The lock is a separate file, so that it still holds when the index is replaced or set aside.
	unlock, err := scratch.Lock(ctx, x.path+".lock", func() {})
	if err != nil {
		x.handleFailure(err)
		return false
	}
	defer unlock()

	if err := withDB(x.path, work); err != nil {
		x.handleFailure(err)
		return false
	}
	return true
}

// handleFailure warns of a failed transaction, and sets the file aside if it is damaged.
func (x *Index) handleFailure(err error) {
	_, isSystemError := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, bolterrors.ErrTimeout):
		x.timedOut = true
		x.log.Warnf("going on without the index: another process has held %s for %s", x.path, lockTimeout)
	case isSystemError:
		x.log.Warnf("going on without the index: %v", err)
	default:
		x.log.Warnf("the index is damaged (%v): set aside as %s.damaged", err, x.path)
		_ = os.Rename(x.path, x.path+".damaged") // If this fails, the next use warns again.
	}
}

// withDB opens the file for the length of work. On a damaged file bbolt panics or reads unmapped memory,
// and withDB returns both as errors.
func withDB(path string, work func(*bbolt.DB) error) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(previous)

	var file *os.File
	defer func() {
		if cause := recover(); cause != nil {
			file.Close() // bbolt may still hold its mutexes, so its own Close could hang.
			err = fmt.Errorf("%v", cause)
		}
	}()
	openFile := func(name string, flag int, mode fs.FileMode) (*os.File, error) {
		var err error
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}

	db, err := bbolt.Open(path, 0o644, &bbolt.Options{Timeout: lockTimeout, OpenFile: openFile})
	if err != nil {
		return err
	}
	if err := work(db); err != nil {
		db.Close()
		return err
	}
	return db.Close()
}
