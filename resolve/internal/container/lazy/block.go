package lazy

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/internal/chunked"
)

// block is a run of chunks: a part of a large file, or small files that lie together, as those of one folder do.
type block struct {
	layer  *layer
	index  int // among the layer's
	chunks []chunked.Chunk
	at     int64 // in the layer's file
	size   int64
	live   bool // the image shows a file of it

	onDisk   atomic.Bool            // it is in the layer's file, and this process has checked it
	inMemory atomic.Pointer[[]byte] // its content, while the disk has no room for it
	wasRead  atomic.Bool

	// The queue's lock guards these.
	queued  bool
	claimed chan struct{} // closed when whoever is getting the block is done
}

// start and end return the block's range in the blob.
func (b *block) start() int64 { return b.chunks[0].Start }
func (b *block) end() int64   { return b.chunks[len(b.chunks)-1].End }

func (b *block) compressedSize() int64 {
	return b.end() - b.start()
}

func (b *block) isReady() bool {
	return b.onDisk.Load() || b.inMemory.Load() != nil
}

// readAt fills p from an offset of the block's content. It reports false if the block is not ready.
func (b *block) readAt(p []byte, offset int64) (bool, error) {
	if content := b.inMemory.Load(); content != nil {
		copy(p, (*content)[offset:])
		return true, nil
	}
	if !b.onDisk.Load() {
		return false, nil
	}
	_, err := b.layer.file.ReadAt(p, b.at+offset)
	return true, err
}

// isWritten reports whether anything has been written in the block's place.
func (b *block) isWritten() bool {
	data, err := b.layer.file.Seek(b.at, unix.SEEK_DATA)
	return err == nil && data == b.at
}

// load reads the block from the layer's file into content, and reports whether it is all there.
// Nothing is synced to disk, so nothing there is taken on trust.
func (b *block) load(content []byte) bool {
	if _, err := b.layer.file.ReadAt(content, b.at); err != nil {
		return false
	}
	for _, chunk := range b.chunks {
		if !chunk.Matches(content[:chunk.Size]) {
			return false
		}
		content = content[chunk.Size:]
	}
	return true
}

// restore makes the block ready if an earlier process has left it whole, and reports whether it is ready.
func (b *block) restore() bool {
	if b.isReady() {
		return true
	}
	if !b.isWritten() {
		return false
	}
	content, giveBack := borrow(b.size)
	defer giveBack()
	if !b.load(content) {
		return false
	}
	b.onDisk.Store(true)
	return true
}

// unpack checks and decompresses the block into content, given its range of the blob.
func (b *block) unpack(compressed, content []byte) error {
	content = content[:0]
	for _, chunk := range b.chunks {
		var err error
		content, err = chunk.Unpack(compressed[chunk.Start-b.start():chunk.End-b.start()], content)
		if err != nil {
			return err
		}
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// borrow returns a buffer of that size, and the way to give it back.
func borrow(size int64) (buffer []byte, giveBack func()) {
	pooled := buffers.Get().(*[]byte)
	*pooled = slices.Grow((*pooled)[:0], int(size))
	return (*pooled)[:size], func() { buffers.Put(pooled) }
}
