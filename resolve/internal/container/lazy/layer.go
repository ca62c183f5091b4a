package lazy

import (
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
)

const (
	// A block is fetched with one request. At 20 MB/s, these sizes take about as long as the round trip does.
	blockPacked = 384 << 10
	blockPlain  = 1 << 20
	// blockAlign keeps two blocks out of one page, so that a hole in the file means a block that is not there.
	blockAlign = 64 << 10
)

// layer is a blob of the registry, and a sparse file with as much of its files' content as has been fetched.
type layer struct {
	cache.Blob
	file   *os.File
	blocks []*block
	whole  sync.Mutex // held while it is read in one piece
}

// block is a run of chunks: a part of a large file, or small files that lie together, as those of one folder do.
type block struct {
	layer  *layer
	n      int
	chunks []chunked.Chunk
	at     int64 // in the layer's file
	size   int64

	live  bool          // the image shows a file of it
	ready atomic.Bool   // it is in the file, and this process has checked it
	read  atomic.Bool   // the job has asked for it
	busy  chan struct{} // closed when whoever is getting it is done; the fetcher's lock guards it
}

func (b *block) start() int64 { return b.chunks[0].Start }
func (b *block) end() int64   { return b.chunks[len(b.chunks)-1].End }

// extent is where a chunk of a file is kept.
type extent struct {
	block        *block
	offset, size int64 // in the file of the image
	at           int64 // in the layer's file
	read         *atomic.Bool
}

// lay gives each chunk its place, and returns the extents of each file. The places follow from the table alone, so all
// processes and images that share a layer's file agree on them.
func (l *layer) lay(files []chunked.File) [][]extent {
	extents, last := make([][]extent, len(files)), &block{}
	for i, file := range files {
		for _, chunk := range file.Chunks {
			if last.layer == nil || last.size >= blockPlain || last.end()-last.start() >= blockPacked {
				last = &block{layer: l, n: len(l.blocks), at: (last.at + last.size + blockAlign - 1) / blockAlign * blockAlign}
				l.blocks = append(l.blocks, last)
			}
			extents[i] = append(extents[i], extent{last, chunk.Offset, chunk.Size, last.at + last.size, new(atomic.Bool)})
			last.chunks, last.size = append(last.chunks, chunk), last.size+chunk.Size
		}
	}
	return extents
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// borrow returns a buffer of that size, and the way to give it back.
func borrow(size int64) ([]byte, func()) {
	buffer := buffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], int(size))
	return (*buffer)[:size], func() { buffers.Put(buffer) }
}

// stored reports whether anything has been written in the block's place.
func (b *block) stored() bool {
	data, err := b.layer.file.Seek(b.at, unix.SEEK_DATA)
	return err == nil && data == b.at
}

// check makes the block ready if the file has it. Nothing is synced to disk, so nothing there is taken on trust.
func (b *block) check() bool {
	if !b.stored() {
		return false
	}
	content, giveBack := borrow(b.size)
	defer giveBack()
	if _, err := b.layer.file.ReadAt(content, b.at); err != nil {
		return false
	}
	for _, chunk := range b.chunks {
		if !chunk.Matches(content[:chunk.Size]) {
			return false
		}
		content = content[chunk.Size:]
	}
	b.ready.Store(true)
	return true
}

// store checks and keeps the block's bytes of the blob.
func (b *block) store(packed []byte) (err error) {
	content, giveBack := borrow(b.size)
	defer giveBack()
	content = content[:0]
	for _, chunk := range b.chunks {
		if content, err = chunk.Unpack(packed[chunk.Start-b.start():chunk.End-b.start()], content); err != nil {
			return err
		}
	}
	if _, err = b.layer.file.WriteAt(content, b.at); err == nil {
		b.ready.Store(true)
	}
	return err
}

// storeAll reads blocks from a stream of their blob that begins at start.
func storeAll(stream io.Reader, start int64, blocks []*block, stored func(*block)) error {
	for _, b := range blocks {
		packed, giveBack := borrow(b.end() - b.start())
		_, err := io.CopyN(io.Discard, stream, b.start()-start)
		if err == nil {
			_, err = io.ReadFull(stream, packed)
		}
		if err == nil && !b.ready.Load() {
			err = b.store(packed)
		}
		if giveBack(); err != nil {
			return err
		}
		stored(b)
		start = b.end()
	}
	return nil
}
