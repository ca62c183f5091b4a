// Package cache describes images at rest: their manifests, annotations and tags. Its subpackages keep them.
// It knows nothing of Dockerfiles or of how an image is built.
package cache

import (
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
		return Ref{Repo: ParseRef(name).Repo, Tag: digest}
	}
	if i := strings.LastIndexByte(ref, ':'); i > strings.LastIndexByte(ref, '/') {
		return Ref{Repo: ref[:i], Tag: ref[i+1:]}
	}
	return Ref{Repo: ref}
}

// With returns another tag of the same repository.
func (r Ref) With(tag string) Ref { return Ref{Repo: r.Repo, Tag: tag} }

// At returns a digest in the same repository.
func (r Ref) At(digest v1.Hash) Ref { return r.With(digest.String()) }

// IsDigest reports whether the reference can only ever mean one image.
func (r Ref) IsDigest() bool { return strings.Contains(r.Tag, ":") }

func (r Ref) String() string {
	if r.IsDigest() {
		return r.Repo + "@" + r.Tag
	}
	return r.Repo + ":" + r.Tag
}
