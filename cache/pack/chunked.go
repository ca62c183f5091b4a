package pack

import (
	"io"

	"github.com/imgkey/imgkey/internal/chunked"
)

// chunkedWriter compresses the tar stream that is written to it as zstd:chunked.
type chunkedWriter struct {
	pipe        *io.PipeWriter
	done        chan error
	annotations map[string]string // for the layer's descriptor; set once Close has returned
}

func newChunkedWriter(format chunked.Format, out io.Writer) *chunkedWriter {
	layer, pipe := io.Pipe()
	w := &chunkedWriter{pipe: pipe, done: make(chan error, 1)}
	go func() {
		annotations, err := format.Write(out, layer)
		w.annotations = annotations
		layer.CloseWithError(err)
		w.done <- err
	}()
	return w
}

func (w *chunkedWriter) Write(p []byte) (int, error) {
	return w.pipe.Write(p)
}

func (w *chunkedWriter) Close() error {
	w.pipe.Close()
	return <-w.done
}
