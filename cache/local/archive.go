package local

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// Archived is an image in an OCI archive.
type Archived struct {
	Ref   cache.Ref
	Image *cache.Image
}

// ReadArchive returns the images of an OCI archive. Their blobs are read from it in place, and checked.
func ReadArchive(ctx context.Context, file *os.File) ([]Archived, error) {
	members, err := listMembers(file)
	if err != nil {
		return nil, err
	}
	index, ok := members[cache.LayoutIndex]
	if !ok {
		return nil, fmt.Errorf("it has no %s", cache.LayoutIndex)
	}
	raw, err := io.ReadAll(io.LimitReader(index, cache.MaxDocument))
	if err != nil {
		return nil, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) cache.Blob {
		return cache.Blob{Descriptor: d, Open: func(context.Context) (io.ReadCloser, error) {
			member, ok := members[cache.LayoutPath(d.Digest)]
			if !ok {
				return nil, fmt.Errorf("the archive lacks blob %s", d.Digest)
			}
			return io.NopCloser(cache.Verified(io.NewSectionReader(member.Outer()), d)), nil
		}}
	}
	source := cache.Loader{Blob: blob, ReadManifest: func(d v1.Descriptor) ([]byte, error) { return blob(d).Bytes(ctx) }}
	var images []Archived
	for _, top := range doc.Manifests {
		image, err := source.Load(top)
		if err != nil {
			return nil, err
		}
		for _, part := range image.Blobs() {
			if members[cache.LayoutPath(part.Digest)] == nil {
				return nil, fmt.Errorf("it lacks blob %s", part.Digest)
			}
		}
		images = append(images, Archived{cache.ParseRef(top.Annotations[cache.LayoutRefName]), image})
	}
	return images, nil
}

func listMembers(file *os.File) (map[string]*io.SectionReader, error) {
	members := map[string]*io.SectionReader{}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		} else if err != nil {
			return nil, err
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		members[path.Clean(header.Name)] = io.NewSectionReader(file, offset, header.Size)
	}
}
