package pack

import (
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// frameSize is twice the window of the reference zstd, so that cutting there costs under 1% in size.
const frameSize = 4 << 20

// encoder needs no checksum of its own, since a blob has its digest.
var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(frameSize), zstd.WithLowerEncoderMem(true)) // The options are valid.
	return e
})

// frames writes zstd as independent frames, one on each core. The library's own parallel stream holds hundreds of
// megabytes on two cores; this holds two buffers a core, and gives the same bytes on any number of them.
type frames struct {
	out     io.Writer
	filling *frame
	pending []*frame // oldest first
}

type frame struct {
	plain, packed []byte
	done          sync.WaitGroup
}

func newFrames(out io.Writer) *frames { return &frames{out: out, filling: &frame{}} }

func (f *frames) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), frameSize-len(f.filling.plain))
		if f.filling.plain, rest = append(f.filling.plain, rest[:n]...), rest[n:]; len(f.filling.plain) < frameSize {
			break
		}
		if f.submit(); len(f.pending) > runtime.GOMAXPROCS(0) {
			if err := f.writeOldest(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (f *frames) submit() {
	full := f.filling
	full.done.Go(func() { full.packed = encoder().EncodeAll(full.plain, full.packed[:0]) })
	f.pending, f.filling = append(f.pending, full), &frame{}
}

// writeOldest waits for a frame, and makes its buffers those to fill next.
func (f *frames) writeOldest() error {
	oldest := f.pending[0]
	oldest.done.Wait()
	oldest.plain, f.pending, f.filling = oldest.plain[:0], f.pending[1:], oldest
	_, err := f.out.Write(oldest.packed)
	return err
}

func (f *frames) Close() error {
	if len(f.filling.plain) > 0 {
		f.submit()
	}
	for len(f.pending) > 0 {
		if err := f.writeOldest(); err != nil {
			return err
		}
	}
	return nil
}
