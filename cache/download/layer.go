package download

import (
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/imgkey/imgkey/cache"
)

const (
	// chunkSize makes a request's round trip small beside its transfer, and a lost connection cheap.
	chunkSize = 16 << 20
	// verifyBufferSize keeps the system calls few while a layer is hashed.
	verifyBufferSize = 256 << 10
)

// A chunk is the range of a layer that one request fetches.
type chunk struct {
	start, end int64
}

func (c chunk) size() int64 {
	return c.end - c.start
}

// index returns the chunk's position in its layer's ledger.
func (c chunk) index() int64 {
	return c.start / chunkSize
}

// A layer is a blob that is being downloaded. Beside its file is a ledger with one byte for each chunk, which is
// set once the chunk is written. Neither is synced: if the ledger is wrong after a crash, the digest shows it.
type layer struct {
	cache.Blob
	path   string
	file   *os.File // nil until the layer is started
	ledger *os.File

	queue      []chunk       // the chunks that no worker has taken
	unfinished atomic.Int64  // how many chunks no worker has finished
	noRanges   atomic.Bool   // the registry has answered a range with the whole blob
	ready      chan struct{} // closed once the file is complete and checked
}

func newLayer(blob cache.Blob, dir string) *layer {
	return &layer{
		Blob:  blob,
		path:  filepath.Join(dir, blob.Digest.Hex),
		ready: make(chan struct{}),
	}
}

func (l *layer) started() bool {
	return l.file != nil
}

// start opens the layer's files, and queues the chunks that no earlier run has written.
func (l *layer) start() error {
	var err error
	l.ledger, err = os.OpenFile(l.path+".chunks", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	done, err := io.ReadAll(l.ledger)
	if err != nil {
		return err
	}
	l.file, err = os.OpenFile(l.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}

	l.queue = missingChunks(l.Size, done)
	if len(l.queue) == 0 {
		// The layer must still be checked. An empty chunk gets a worker to do that.
		l.queue = []chunk{{}}
	}
	l.unfinished.Store(int64(len(l.queue)))
	return nil
}

// missingChunks returns the chunks of a layer that its ledger does not mark as done.
func missingChunks(layerSize int64, ledger []byte) []chunk {
	var missing []chunk
	for start := int64(0); start < layerSize; start += chunkSize {
		c := chunk{start: start, end: min(start+chunkSize, layerSize)}
		if c.index() >= int64(len(ledger)) || ledger[c.index()] == 0 {
			missing = append(missing, c)
		}
	}
	return missing
}

func (l *layer) markDone(c chunk) error {
	_, err := l.ledger.WriteAt([]byte{1}, c.index())
	return err
}

// verify returns cache.ErrCorrupt if the file does not have the layer's digest.
func (l *layer) verify() error {
	content := cache.Verified(io.NewSectionReader(l.file, 0, l.Size), l.Descriptor)
	// Hide Discard's ReadFrom, which would use a small buffer of its own.
	discard := struct{ io.Writer }{io.Discard}
	_, err := io.CopyBuffer(discard, content, make([]byte, verifyBufferSize))
	return err
}

// discard deletes the layer's files, so that the next run does not resume from them.
func (l *layer) discard() {
	os.Remove(l.path)
	os.Remove(l.ledger.Name())
}

func (l *layer) close() {
	if l.file != nil {
		l.file.Close()
	}
	if l.ledger != nil {
		l.ledger.Close()
	}
}
