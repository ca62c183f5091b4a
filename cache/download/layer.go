package download

import (
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/imgkey/imgkey/cache"
)

// layer is a blob on its way to disk. Beside its file is a ledger with one byte for each chunk, set once the
// chunk is written. Neither is synced: a ledger that lies after a crash is caught by the digest.
type layer struct {
	cache.Blob
	path         string
	file, ledger *os.File
	queue        []int        // chunks that no worker has taken
	left         atomic.Int64 // chunks that no worker has finished
	noRanges     atomic.Bool
	ready        chan struct{}
}

// noChunk is queued for a layer that is all there, so that a worker checks it.
const noChunk = -1

func newLayer(blob cache.Blob, dir string) *layer {
	return &layer{Blob: blob, path: filepath.Join(dir, blob.Digest.Hex), ready: make(chan struct{})}
}

func (l *layer) open() (err error) {
	if l.ledger, err = os.OpenFile(l.path+".chunks", os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	done, err := io.ReadAll(l.ledger)
	if err != nil {
		return err
	}
	if l.file, err = os.OpenFile(l.path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	for chunk := 0; int64(chunk)*chunkSize < l.Size; chunk++ {
		if chunk >= len(done) || done[chunk] == 0 {
			l.queue = append(l.queue, chunk)
		}
	}
	if l.queue == nil {
		l.queue = []int{noChunk}
	}
	l.left.Store(int64(len(l.queue)))
	return nil
}

func (l *layer) bounds(chunk int) (start, end int64) {
	if chunk == noChunk {
		return 0, 0
	}
	start = int64(chunk) * chunkSize
	return start, min(start+chunkSize, l.Size)
}

func (l *layer) markDone(chunk int) error {
	_, err := l.ledger.WriteAt([]byte{1}, int64(chunk))
	return err
}

func (l *layer) discard() {
	os.Remove(l.path)
	os.Remove(l.ledger.Name())
}

func (l *layer) close() {
	l.file.Close()
	l.ledger.Close()
}
