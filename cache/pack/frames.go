package pack

import (
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// frameSize is twice the window of the reference zstd, so that cutting there costs under 1% in size.
const frameSize = 4 << 20

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, // It fails only for invalid options.
		zstd.WithEncoderCRC(false), // A blob has its digest.
		zstd.WithWindowSize(frameSize),
		zstd.WithLowerEncoderMem(true),
	)
	return e
})

// frameWriter writes zstd as independent frames, and compresses one on each core. The library's own parallel
// stream takes hundreds of megabytes on two cores. This takes two buffers a core, and gives the same bytes on any
// number of cores.
type frameWriter struct {
	out     io.Writer
	current *frame   // being filled
	pending []*frame // being compressed, oldest first
}

type frame struct {
	plain      []byte
	compressed []byte
	done       sync.WaitGroup
}

func newFrameWriter(out io.Writer) *frameWriter {
	return &frameWriter{out: out, current: &frame{}}
}

func (w *frameWriter) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 {
		n := min(len(rest), frameSize-len(w.current.plain))
		w.current.plain = append(w.current.plain, rest[:n]...)
		rest = rest[n:]
		if len(w.current.plain) < frameSize {
			break
		}

		w.submit()
		if len(w.pending) > runtime.GOMAXPROCS(0) {
			if err := w.writeOldest(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (w *frameWriter) Close() error {
	if len(w.current.plain) > 0 {
		w.submit()
	}
	for len(w.pending) > 0 {
		if err := w.writeOldest(); err != nil {
			return err
		}
	}
	return nil
}

// submit starts to compress the current frame, and begins a new one.
func (w *frameWriter) submit() {
	f := w.current
	f.done.Go(func() {
		f.compressed = encoder().EncodeAll(f.plain, f.compressed[:0])
	})
	w.pending = append(w.pending, f)
	w.current = &frame{}
}

// writeOldest waits for the oldest pending frame and writes it.
// The current frame must be empty: it is replaced, to reuse the buffers.
func (w *frameWriter) writeOldest() error {
	f := w.pending[0]
	w.pending = w.pending[1:]
	f.done.Wait()

	f.plain = f.plain[:0]
	w.current = f
	_, err := w.out.Write(f.compressed)
	return err
}
