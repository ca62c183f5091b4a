package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

const (
	// maxSmallBlob is the size up to which a blob is read into memory, so that a corrupt copy can be fetched again.
	maxSmallBlob = 1 << 20
	// copyBufferSize keeps the system calls few while a layer is downloaded.
	copyBufferSize = 256 << 10
)

// ErrNoRanges means that the registry answers a request for part of a blob with all of it.
var ErrNoRanges = errors.New("the registry does not serve ranges")

// HasBlob reports whether a repository has a blob.
func (c *Client) HasBlob(ctx context.Context, repo string, digest v1.Hash) (bool, error) {
	_, err := c.headBlob(ctx, repo, digest, http.StatusOK)
	if errors.Is(err, cache.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, nil
}

func (c *Client) headBlob(ctx context.Context, repo string, digest v1.Hash, want ...int) (reply, error) {
	return c.retryExchange(ctx, fmt.Sprintf("looking for %s in %s", digest, repo), request{
		method: http.MethodHead,
		repo:   repo,
		path:   "blobs/" + digest.String(),
		want:   want,
	})
}

// blob returns a blob that is downloaded and checked as it is read.
func (c *Client) blob(repo string, d v1.Descriptor) cache.Blob {
	open := func(ctx context.Context) (io.ReadCloser, error) {
		if d.Size > maxSmallBlob {
			return c.streamBlob(ctx, repo, d), nil
		}
		return c.bufferBlob(ctx, repo, d)
	}
	return cache.Blob{Descriptor: d, Repo: repo, Open: open}
}

func (c *Client) bufferBlob(ctx context.Context, repo string, d v1.Descriptor) (io.ReadCloser, error) {
	var content bytes.Buffer
	err := c.retry(ctx, repo, "reading "+repo+"@"+d.Digest.String(), func() error {
		content.Reset()
		whole := &transfer{repo: repo, blob: d, end: d.Size, w: &content}
		if err := c.resume(ctx, whole); err != nil {
			return err
		}
		if cache.Hash(content.Bytes()) != d.Digest {
			return cache.ErrCorrupt
		}
		return nil
	})
	if err != nil {
		return nil, mustExist(repo, d.Digest, err)
	}
	return io.NopCloser(&content), nil
}

func (c *Client) streamBlob(ctx context.Context, repo string, d v1.Descriptor) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		err := c.ReadRange(ctx, repo, d, 0, d.Size, w)
		w.CloseWithError(err)
	}()
	return cache.ReadCloser(blobReader{verified: cache.Verified(r, d), repo: repo}, r.Close)
}

// blobReader reports a corrupt blob as the registry's fault.
type blobReader struct {
	verified io.Reader
	repo     string
}

func (r blobReader) Read(p []byte) (int, error) {
	n, err := r.verified.Read(p)
	if errors.Is(err, cache.ErrCorrupt) {
		return n, fault.Registry("reading %s: %w", r.repo, err)
	}
	return n, err
}

// A transfer copies the bytes from start to end of a blob to w, in as many requests as it takes.
type transfer struct {
	repo       string
	blob       v1.Descriptor
	start, end int64
	w          io.Writer
	written    int64
}

// offset returns the position in the blob of the next byte to copy.
func (t *transfer) offset() int64 {
	return t.start + t.written
}

// ReadRange writes the bytes from start to end of a blob to w, and resumes after a lost connection.
// It does not check them. For less than the whole blob it may return ErrNoRanges, having written nothing.
func (c *Client) ReadRange(ctx context.Context, repo string, d v1.Descriptor, start, end int64, w io.Writer) error {
	t := &transfer{repo: repo, blob: d, start: start, end: end, w: w}
	for t.offset() < t.end {
		if err := c.advance(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// Range is ReadRange for a part that fits in memory.
func (c *Client) Range(ctx context.Context, blob cache.Blob, start, end int64) ([]byte, error) {
	var content bytes.Buffer
	if err := c.ReadRange(ctx, blob.Repo, blob.Descriptor, start, end, &content); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// advance retries a transfer until it has copied at least one more byte. So any progress earns new attempts.
func (c *Client) advance(ctx context.Context, t *transfer) error {
	before := t.written
	var unretried error // for the caller, as it is
	err := c.retry(ctx, t.repo, "reading "+t.repo+"@"+t.blob.Digest.String(), func() error {
		err := c.resume(ctx, t)
		switch {
		case errors.Is(err, ErrNoRanges), errors.Is(err, io.ErrClosedPipe):
			unretried = err
			return nil
		case t.written > before:
			return nil
		default:
			return err
		}
	})
	if err != nil {
		return mustExist(t.repo, t.blob.Digest, err)
	}
	return unretried
}

// resume makes one request for the rest of a transfer.
func (c *Client) resume(ctx context.Context, t *transfer) error {
	r := request{
		method: http.MethodGet,
		repo:   t.repo,
		path:   "blobs/" + t.blob.Digest.String(),
		want:   []int{http.StatusOK, http.StatusPartialContent},
	}
	if t.offset() > 0 || t.end < t.blob.Size {
		r.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", t.offset(), t.end-1)}}
	}
	resp, err := c.sendForBlob(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	if resp.StatusCode == http.StatusOK {
		// The body is the whole blob, whatever we asked for.
		wantsPart := t.end-t.start < t.blob.Size
		if wantsPart && t.written == 0 {
			return ErrNoRanges
		}
		if _, err := io.CopyN(io.Discard, resp.Body, t.offset()); err != nil {
			return err
		}
	}

	remaining := t.end - t.offset()
	buffer := make([]byte, min(copyBufferSize, remaining+1)) // CopyBuffer refuses an empty one.
	n, err := io.CopyBuffer(t.w, io.LimitReader(resp.Body, remaining), buffer)
	t.written += n
	if err != nil {
		return err
	}
	if n < remaining {
		return io.ErrUnexpectedEOF
	}
	return nil
}
