package index

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// patience is how long a holder of the index may take. A transaction needs a millisecond, so one that
// outlasts this is stuck.
const patience = 5 * time.Second

// Index is the bbolt file. It is opened for each transaction and never held. It is safe for concurrent use.
type Index struct {
	path  string
	log   *ui.Log
	mu    sync.Mutex // spares goroutines the polling of the file lock
	stuck bool
}

// New returns the index at path, which need not exist.
func New(path string, log *ui.Log) *Index { return &Index{path: path, log: log} }

func (x *Index) view(read func(*bbolt.Bucket) error) bool {
	return x.exists() && x.use(func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			if images := tx.Bucket(bucket); images != nil {
				return read(images)
			}
			return nil
		})
	})
}

func (x *Index) exists() bool {
	_, err := os.Stat(x.path)
	return err == nil
}

func (x *Index) update(write func(*bbolt.Bucket) error) {
	change := func(db *bbolt.DB) error {
		return db.Update(func(tx *bbolt.Tx) error {
			images, err := tx.CreateBucketIfNotExists(bucket)
			if err != nil {
				return err
			}
			return write(images)
		})
	}
	if !x.use(change) && !x.exists() {
		x.use(change) // The file was set aside: this starts the new one.
	}
}

// Compact rewrites the file without its free pages, which bbolt never gives back by itself.
func (x *Index) Compact() {
	if !x.exists() {
		return
	}
	x.use(func(db *bbolt.DB) error {
		temp := x.path + ".compact"
		os.Remove(temp)
		small, err := bbolt.Open(temp, 0o644, nil)
		if err != nil {
			return err
		}
		if err := errors.Join(bbolt.Compact(small, db, 0), small.Close()); err != nil {
			return err
		}
		return os.Rename(temp, x.path)
	})
}

// use runs work on the open file, and reports whether it could. The lock is a file of its own, so that it
// outlives the index being replaced or set aside.
func (x *Index) use(work func(*bbolt.DB) error) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stuck {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	unlock, err := scratch.Lock(ctx, x.path+".lock", func() {})
	if err == nil {
		defer unlock()
		err = x.open(work)
	}
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return true
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, bolterrors.ErrTimeout):
		x.stuck = true
		x.log.Warnf("going on without the index: another process has held %s for %s", x.path, patience)
	case fromSystem:
		x.log.Warnf("going on without the index: %v", err)
	default:
		x.log.Warnf("the index is damaged (%v): set aside as %s.damaged", err, x.path)
		_ = os.Rename(x.path, x.path+".damaged") // If it stays, the next use says so again.
	}
	return false
}

// open turns the faults and panics with which bbolt meets a damaged file into errors.
func (x *Index) open(work func(*bbolt.DB) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	var file *os.File
	defer func() {
		if cause := recover(); cause != nil {
			file.Close() // bbolt may hold its own mutexes, so its Close could hang.
			err = fmt.Errorf("%v", cause)
		}
	}()
	db, err := bbolt.Open(x.path, 0o644, &bbolt.Options{
		Timeout: patience,
		OpenFile: func(name string, flag int, mode fs.FileMode) (*os.File, error) {
			file, err = os.OpenFile(name, flag, mode)
			return file, err
		},
	})
	if err != nil {
		return err
	}
	err = work(db)
	return errors.Join(err, db.Close())
}
