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

// ReadArchive returns the images of an OCI archive. Their blobs are read from file on demand, and checked.
func ReadArchive(ctx context.Context, file *os.File) ([]Archived, error) {
	files, err := scanArchive(file)
	if err != nil {
		return nil, err
	}
	tags, err := files.tags()
	if err != nil {
		return nil, err
	}

	var images []Archived
	for _, tag := range tags {
		image, err := files.load(ctx, tag)
		if err != nil {
			return nil, err
		}
		ref := cache.ParseRef(tag.Annotations[cache.LayoutRefName])
		images = append(images, Archived{Ref: ref, Image: image})
	}
	return images, nil
}

// archiveFiles holds where each file of a tar archive lies, by its name.
type archiveFiles map[string]*io.SectionReader

func scanArchive(file *os.File) (archiveFiles, error) {
	files := archiveFiles{}
	archive := tar.NewReader(file)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		files[path.Clean(header.Name)] = io.NewSectionReader(file, offset, header.Size)
	}
}

// tags returns the entries of the archive's index.json.
func (files archiveFiles) tags() ([]v1.Descriptor, error) {
	index, ok := files[cache.LayoutIndex]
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
	return doc.Manifests, nil
}

// load reads an image's manifests, and checks that each of its blobs is there.
func (files archiveFiles) load(ctx context.Context, descriptor v1.Descriptor) (*cache.Image, error) {
	image, err := newLoader(ctx, files.blob).Load(descriptor)
	if err != nil {
		return nil, err
	}
	for _, blob := range image.Blobs() {
		if _, ok := files[cache.LayoutPath(blob.Digest)]; !ok {
			return nil, fmt.Errorf("it lacks blob %s", blob.Digest)
		}
	}
	return image, nil
}

func (files archiveFiles) blob(descriptor v1.Descriptor) cache.Blob {
	open := func(context.Context) (io.ReadCloser, error) {
		section, ok := files[cache.LayoutPath(descriptor.Digest)]
		if !ok {
			return nil, fmt.Errorf("the archive lacks blob %s", descriptor.Digest)
		}
		content := io.NewSectionReader(section, 0, section.Size()) // Each reader needs its own offset.
		return io.NopCloser(cache.Verified(content, descriptor)), nil
	}
	return cache.Blob{Descriptor: descriptor, Open: open}
}
