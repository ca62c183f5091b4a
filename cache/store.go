// Package cache describes images at rest, and what every place that keeps them can do. The places are its
// subpackages. It knows nothing of Dockerfiles or of how an image is built.
package cache

import (
	"context"
	"errors"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ErrNotFound is the one error that means a miss.
var ErrNotFound = errors.New("not found")

// Ref names an image in a repository.
type Ref struct {
	Repo string // HOST/PATH
	Tag  string // or a digest
}

// ParseRef splits REPO:TAG or REPO@DIGEST. The tag is empty if there is none.
func ParseRef(ref string) Ref {
	if name, digest, ok := strings.Cut(ref, "@"); ok {
		return Ref{ParseRef(name).Repo, digest}
	}
	if i := strings.LastIndexByte(ref, ':'); i > strings.LastIndexByte(ref, '/') {
		return Ref{ref[:i], ref[i+1:]}
	}
	return Ref{Repo: ref}
}

// With returns another tag of the same repository.
func (r Ref) With(tag string) Ref { return Ref{r.Repo, tag} }

// At returns a digest in the same repository.
func (r Ref) At(digest v1.Hash) Ref { return Ref{r.Repo, digest.String()} }

// IsDigest reports whether the reference can only ever mean one image.
func (r Ref) IsDigest() bool { return strings.Contains(r.Tag, ":") }

func (r Ref) String() string {
	if r.IsDigest() {
		return r.Repo + "@" + r.Tag
	}
	return r.Repo + ":" + r.Tag
}

// Store keeps images and indexes. Put comes before Tag, so that no tag ever names something incomplete.
type Store interface {
	// Head returns the digest that ref names, or ErrNotFound.
	Head(ctx context.Context, ref Ref) (v1.Hash, error)
	// Get returns the image that ref names, or ErrNotFound. Its blobs are read on demand.
	Get(ctx context.Context, ref Ref) (*Image, error)
	// Put stores all that the image's manifest refers to.
	Put(ctx context.Context, repo string, image *Image) error
	// Tag stores the manifest under ref.
	Tag(ctx context.Context, ref Ref, image *Image) error
}
