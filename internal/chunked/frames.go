package chunked

import (
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// chunkSize trades the bytes that a job fetches needlessly against the layer's size:
// see docs/how-it-works/benchmarks.md.
const chunkSize = 1 << 20

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, // It fails only for invalid options.
		zstd.WithEncoderCRC(false), // A chunk has its digest.
		zstd.WithWindowSize(chunkSize),
		zstd.WithLowerEncoderMem(true),
	)
	return e
})

// frameWriter compresses zstd frames on every core, and writes them in order.
// Most frames are small, so a goroutine takes a batch of them.
type frameWriter struct {
	out     io.Writer
	offset  int64    // how many bytes have been written to out
	current *batch   // being filled
	pending []*batch // being compressed, oldest first
}

// A batch is a run of frames, with their bytes back to back.
type batch struct {
	frames     []frame
	plain      []byte
	compressed []byte
	done       sync.WaitGroup
}

type frame struct {
	size           int
	compressedSize int

	// A frame with a file's content has these. The writer fills in their offsets and the chunk's digest.
	file  *entry
	chunk *entry
}

func newFrameWriter(out io.Writer) *frameWriter {
	return &frameWriter{out: out, current: &batch{}}
}

// reserve adds a frame, and returns its bytes, which the caller must fill before it adds another.
func (w *frameWriter) reserve(f frame) ([]byte, error) {
	if len(w.current.plain) >= chunkSize {
		w.submit()
		if len(w.pending) > 2*runtime.GOMAXPROCS(0) {
			if err := w.writeOldest(); err != nil {
				return nil, err
			}
		}
	}

	b := w.current
	start := len(b.plain)
	b.plain = slices.Grow(b.plain, f.size)[:start+f.size]
	b.frames = append(b.frames, f)
	return b.plain[start:], nil
}

// add adds a frame of bytes that are no file's content.
func (w *frameWriter) add(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	buffer, err := w.reserve(frame{size: len(data)})
	if err != nil {
		return err
	}
	copy(buffer, data)
	return nil
}

// flush writes all frames that have been added.
func (w *frameWriter) flush() error {
	w.submit()
	for len(w.pending) > 0 {
		if err := w.writeOldest(); err != nil {
			return err
		}
	}
	return nil
}

// submit starts to compress the current batch, and begins a new one.
func (w *frameWriter) submit() {
	b := w.current
	b.done.Go(b.compress)
	w.pending = append(w.pending, b)
	w.current = &batch{}
}

func (b *batch) compress() {
	rest := b.plain
	for i := range b.frames {
		f := &b.frames[i]
		content := rest[:f.size]
		rest = rest[f.size:]

		start := len(b.compressed)
		b.compressed = encoder().EncodeAll(content, b.compressed)
		f.compressedSize = len(b.compressed) - start

		// A file's only chunk has no size or digest of its own.
		if f.chunk != nil && f.chunk.ChunkSize > 0 {
			f.chunk.ChunkDigest = digest.FromBytes(content)
		}
	}
}

// writeOldest waits for the oldest pending batch and writes it.
// The current batch must be empty: it is replaced, to reuse the buffers.
func (w *frameWriter) writeOldest() error {
	b := w.pending[0]
	w.pending = w.pending[1:]
	b.done.Wait()

	for _, f := range b.frames {
		end := w.offset + int64(f.compressedSize)
		if f.chunk != nil {
			f.chunk.Offset = w.offset
			f.file.EndOffset = end
		}
		w.offset = end
	}
	if _, err := w.out.Write(b.compressed); err != nil {
		return err
	}
	w.current = &batch{plain: b.plain[:0], compressed: b.compressed[:0]}
	return nil
}
