package pack

import (
	"io"

	"github.com/imgkey/imgkey/internal/chunked"
)

// chunkedWriter compresses the tar stream that is written to it as zstd:chunked.
type chunkedWriter struct {
	*io.PipeWriter
	done        chan error
	annotations map[string]string // once it is closed
}

func newChunkedWriter(out io.Writer) *chunkedWriter {
	r, pipe := io.Pipe()
	w := &chunkedWriter{PipeWriter: pipe, done: make(chan error, 1)}
	go func() {
		var err error
		w.annotations, err = chunked.Write(out, r)
		r.CloseWithError(err)
		w.done <- err
	}()
	return w
}

func (w *chunkedWriter) Close() error {
	w.PipeWriter.Close()
	return <-w.done
}
