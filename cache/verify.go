package cache

import (
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
)

// ErrCorrupt means that a blob's content does not have its digest or its size.
var ErrCorrupt = errors.New("its content does not match its digest")

// Verified returns a reader that ends in ErrCorrupt, not io.EOF, unless r has the size and the digest of want.
// It withholds the last bytes of a corrupt blob, so a caller that stops at the expected size still sees the error.
func Verified(r io.Reader, want v1.Descriptor) io.Reader {
	return &verifier{
		r:         r,
		want:      want.Digest,
		remaining: want.Size,
		digester:  digest.SHA256.Digester(),
	}
}

type verifier struct {
	r         io.Reader
	want      v1.Hash
	remaining int64
	digester  digest.Digester
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.digester.Hash().Write(p[:n])
	v.remaining -= int64(n)

	atEnd := v.remaining <= 0 || err == io.EOF
	if atEnd && !v.matches() {
		return 0, fmt.Errorf("blob %s: %w", v.want, ErrCorrupt)
	}
	return n, err
}

func (v *verifier) matches() bool {
	return v.remaining == 0 && v.digester.Digest().String() == v.want.String()
}
