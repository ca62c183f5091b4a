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

// ErrNoRanges means that the registry answers a request for part of a blob with all of it.
var ErrNoRanges = errors.New("the registry does not serve ranges")

// smallBlob is the size up to which a blob is read whole, so that a corrupt copy can be asked for again.
const smallBlob = 1 << 20

func (c *Client) blob(repo string, d v1.Descriptor) cache.Blob {
	return cache.Blob{Descriptor: d, Repo: repo, Open: func(ctx context.Context) (io.ReadCloser, error) {
		if d.Size > smallBlob {
			r, w := io.Pipe()
			go func() { w.CloseWithError(c.ReadRange(ctx, repo, d, 0, d.Size, w)) }()
			return cache.ReadCloser(blamed{cache.Verified(r, d), repo}, r.Close), nil
		}
		var content bytes.Buffer
		err := c.retry(ctx, repo, "reading "+repo+"@"+d.Digest.String(), func() error {
			content.Reset()
			if _, err := c.copyRange(ctx, repo, d, span{0, 0, d.Size}, &content); err != nil {
				return err
			}
			if cache.Hash(content.Bytes()) != d.Digest {
				return cache.ErrCorrupt
			}
			return nil
		})
		return io.NopCloser(&content), mustExist(repo, d.Digest, err)
	}}
}

// blamed makes a corrupt blob the registry's fault.
type blamed struct {
	io.Reader
	repo string
}

func (b blamed) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, cache.ErrCorrupt) {
		err = fault.Registry("reading %s: %w", b.repo, err)
	}
	return n, err
}

// span is a range of a blob, and how far it has been read.
type span struct{ start, at, end int64 }

// ReadRange writes the bytes from start to end of a blob, resuming after a cut. It does not check them.
// For less than the whole blob it may return ErrNoRanges, having written nothing.
func (c *Client) ReadRange(ctx context.Context, repo string, d v1.Descriptor, start, end int64, w io.Writer) error {
	var final error
	for s := (span{start, start, end}); s.at < end && final == nil; {
		err := c.retry(ctx, repo, "reading "+repo+"@"+d.Digest.String(), func() error {
			n, err := c.copyRange(ctx, repo, d, s, w)
			s.at += n
			if errors.Is(err, ErrNoRanges) || errors.Is(err, io.ErrClosedPipe) {
				final = err
			}
			if n > 0 || final != nil {
				return nil //nolint:nilerr // Progress earns a new set of attempts.
			}
			return err
		})
		if err != nil {
			return mustExist(repo, d.Digest, err)
		}
	}
	return final
}

func (c *Client) copyRange(ctx context.Context, repo string, d v1.Descriptor, s span, w io.Writer) (int64, error) {
	r := request{method: http.MethodGet, repo: repo, path: "blobs/" + d.Digest.String(), want: []int{http.StatusOK, http.StatusPartialContent}}
	if s.at > 0 || s.end < d.Size {
		r.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", s.at, s.end-1)}}
	}
	resp, err := c.send(ctx, r)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		if s.at == s.start && s.end-s.start < d.Size {
			return 0, ErrNoRanges
		}
		if _, err := io.CopyN(io.Discard, resp.Body, s.at); err != nil {
			return 0, err
		}
	}
	n, err := io.CopyBuffer(w, io.LimitReader(resp.Body, s.end-s.at), make([]byte, min(256<<10, s.end-s.at+1)))
	if err == nil && n < s.end-s.at {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
