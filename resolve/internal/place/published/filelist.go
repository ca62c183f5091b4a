package published

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// annotationFilesOf names a file list's image, so that two images never share one. It is a stored format.
const annotationFilesOf = "imgkey.files-of"

// fileListKind is the list of an image's files, from which the next delta is cut.
func fileListKind() *Kind {
	return &Kind{
		Name:     "file list",
		Copied:   true,
		Optional: true,
		list: func(ctx context.Context, r Repo, of v1.Hash) ([]Attachment, error) {
			return r.tagged(ctx, filesTag(of))
		},
		carry: func(_ context.Context, list Attachment, _ Repo, to *cache.Image) (Attachment, error) {
			return NewFileList(to, list.Manifest.Layers...), nil
		},
		put: putTagged,
	}
}

func filesTag(of v1.Hash) string { return cache.Tag{Kind: cache.FilesTag, ID: of.Hex}.String() }

// NewFileList returns a manifest's file list as an attachment.
func NewFileList(of *cache.Image, list ...cache.Blob) Attachment {
	return Attachment{
		Kind:     fileListKind(),
		Of:       of.Digest(),
		Tag:      filesTag(of.Digest()),
		Manifest: cache.SideObject(map[string]string{annotationFilesOf: of.Digest().String()}, list...),
	}
}

// FileList returns the side object that holds a manifest's file list, or cache.ErrNotFound.
func (r Repo) FileList(ctx context.Context, of v1.Hash) (*cache.Image, error) {
	return r.Client.Get(ctx, r.ref(filesTag(of)))
}
