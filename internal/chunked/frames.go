package chunked

import (
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// chunkSize trades what a job fetches for nothing against the layer's size: see docs/how-it-works/benchmarks.md.
const chunkSize = 1 << 20

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(chunkSize), zstd.WithLowerEncoderMem(true)) // The options are valid.
	return e
})

// frames compresses pieces as frames of their own, a batch of them on each core, and writes them in order.
type frames struct {
	out     io.Writer
	written int64
	filling *batch
	pending []*batch // oldest first
}

type batch struct {
	plain, packed []byte
	pieces        []piece
	done          sync.WaitGroup
}

// piece is the content of one frame. If that is a chunk, its entries learn where it lands.
type piece struct {
	size, packedSize int
	file, chunk      *entry
}

// room returns the bytes of the next piece, for the caller to fill.
func (f *frames) room(p piece) ([]byte, error) {
	if len(f.filling.plain) >= chunkSize {
		if f.submit(); len(f.pending) > 2*runtime.GOMAXPROCS(0) {
			if err := f.writeOldest(); err != nil {
				return nil, err
			}
		}
	}
	b, start := f.filling, len(f.filling.plain)
	b.plain, b.pieces = slices.Grow(b.plain, p.size)[:start+p.size], append(b.pieces, p)
	return b.plain[start:], nil
}

// Write makes a frame of bytes that are no file's content.
func (f *frames) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	room, err := f.room(piece{size: len(p)})
	return copy(room, p), err
}

func (f *frames) submit() {
	b := f.filling
	b.done.Go(func() {
		rest := b.plain
		for i, p := range b.pieces {
			before := len(b.packed)
			b.packed = encoder().EncodeAll(rest[:p.size], b.packed)
			if p.chunk != nil && p.chunk.ChunkSize > 0 {
				p.chunk.ChunkDigest = digest.FromBytes(rest[:p.size])
			}
			b.pieces[i].packedSize, rest = len(b.packed)-before, rest[p.size:]
		}
	})
	f.pending, f.filling = append(f.pending, b), &batch{}
}

// writeOldest waits for a batch, and makes its buffers those to fill next.
func (f *frames) writeOldest() error {
	b := f.pending[0]
	b.done.Wait()
	for _, p := range b.pieces {
		if p.chunk != nil {
			p.chunk.Offset, p.file.EndOffset = f.written, f.written+int64(p.packedSize)
		}
		f.written += int64(p.packedSize)
	}
	_, err := f.out.Write(b.packed)
	f.pending, f.filling = f.pending[1:], &batch{plain: b.plain[:0], packed: b.packed[:0]}
	return err
}

func (f *frames) flush() error {
	for f.submit(); len(f.pending) > 0; {
		if err := f.writeOldest(); err != nil {
			return err
		}
	}
	return nil
}
