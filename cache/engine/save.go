package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// The first bytes of a compressed file.
const (
	gzipMagic = "\x1f\x8b\x08"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

var (
	errNoManifest = errors.New("the engine's archive of the image has no manifest.json: " +
		"`docker save` ended early, or this engine writes a format that imgkey does not read")
	errNotOneImage = errors.New("the engine's archive does not list exactly one image")
)

// Take is given a layer's tar stream as it leaves the engine, and returns a blob with the same content.
// If it has such a blob already, it need not read the stream.
type Take func(ctx context.Context, diffID v1.Hash, layer io.Reader) (cache.Blob, error)

// Save returns an image's config and layers. The result has no manifest, and its layers may be plain tar with
// no size or digest.
//
// If it can, Save reads the layers from the engine's folder on demand, and the engine must keep the image while
// they are in use. Otherwise it runs `docker save`, and passes the layers to take or spools them to dir.
// Take may be nil.
func (e *Engine) Save(ctx context.Context, image, dir string, take Take) (*cache.Image, error) {
	details, err := e.Inspect(ctx, image)
	if err != nil {
		return nil, fmt.Errorf("finding %s in the engine: %w", image, err)
	}
	if stored, err := e.readInPlace(ctx, details); err == nil {
		return stored, nil
	}

	stream, err := e.api.ImageSave(ctx, []string{image})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	files, err := readSaved(ctx, stream, details.DiffIDs, dir, take)
	if err != nil {
		return nil, fmt.Errorf("reading the image out of the engine: %w", err)
	}
	return files.image(ctx)
}

// savedFiles holds the files of an archive from `docker save`, by name.
type savedFiles map[string]cache.Blob

// readSaved reads an archive in one pass. Its list of layers comes last, so most files must be spooled to dir.
// But since Docker 25 a plain layer is named by its diff ID, and can go to take at once.
func readSaved(ctx context.Context, stream io.Reader, diffIDs []v1.Hash, dir string, take Take) (savedFiles, error) {
	diffIDByName := map[string]v1.Hash{}
	for _, diffID := range diffIDs {
		diffIDByName[cache.LayoutPath(diffID)] = diffID
	}
	keep := func(name string, content io.Reader) (cache.Blob, error) {
		if diffID, isLayer := diffIDByName[name]; isLayer && take != nil {
			return take(ctx, diffID, content)
		}
		return spoolSaved(ctx, name, content, dir)
	}

	files := savedFiles{}
	links := map[string]string{}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		switch header.Typeflag {
		case tar.TypeSymlink: // a layer that the image has twice
			links[header.Name] = path.Join(path.Dir(header.Name), header.Linkname)
		case tar.TypeReg:
			blob, err := keep(header.Name, archive)
			if err != nil {
				return nil, err
			}
			files[header.Name] = blob
		}
	}

	for name, target := range links {
		if blob, ok := files[target]; ok {
			files[name] = blob
		}
	}
	return files, nil
}

// spoolSaved writes a file of the archive to dir. containerd's store saves its layers compressed and named by
// their digests, and such a blob gets a full descriptor.
func spoolSaved(ctx context.Context, name string, content io.Reader, dir string) (cache.Blob, error) {
	blob, err := spool(content, dir)
	if err != nil {
		return cache.Blob{}, err
	}
	blob.MediaType, err = sniffLayerType(ctx, blob)
	if err != nil {
		return cache.Blob{}, err
	}
	blob.Digest, _ = v1.NewHash("sha256:" + path.Base(name)) // Other files need no digest.
	return blob, nil
}

// sniffLayerType returns the media type of a compressed layer, or "" for any other file.
func sniffLayerType(ctx context.Context, blob cache.Blob) (types.MediaType, error) {
	content, err := blob.Open(ctx)
	if err != nil {
		return "", err
	}
	defer content.Close()
	start, err := io.ReadAll(io.LimitReader(content, int64(len(zstdMagic))))
	if err != nil {
		return "", err
	}

	switch {
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return types.OCILayer, nil
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		return types.OCILayerZStd, nil
	default:
		return "", nil
	}
}

// image returns the config and the layers that the archive's manifest.json lists.
func (files savedFiles) image(ctx context.Context) (*cache.Image, error) {
	entry, err := files.manifestEntry(ctx)
	if err != nil {
		return nil, err
	}
	config, err := files.blob(entry.Config)
	if err != nil {
		return nil, err
	}
	image := &cache.Image{Config: config}
	for _, name := range entry.Layers {
		layer, err := files.blob(name)
		if err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, layer)
	}
	return image, nil
}

// manifestEntry returns the only entry of the archive's manifest.json.
func (files savedFiles) manifestEntry(ctx context.Context) (tarball.Descriptor, error) {
	file, ok := files[cache.DockerManifest]
	if !ok {
		return tarball.Descriptor{}, errNoManifest
	}
	raw, err := file.Bytes(ctx)
	if err != nil {
		return tarball.Descriptor{}, err
	}
	var entries tarball.Manifest
	if err := json.Unmarshal(raw, &entries); err != nil {
		return tarball.Descriptor{}, errors.Join(errNotOneImage, err)
	}
	if len(entries) != 1 {
		return tarball.Descriptor{}, errNotOneImage
	}
	return entries[0], nil
}

// blob returns a config or a layer. If containerd's store lacks one layer's blob, it saves none of the image's
// blobs, and reports no error.
func (files savedFiles) blob(name string) (cache.Blob, error) {
	blob, ok := files[name]
	if !ok {
		return cache.Blob{}, fmt.Errorf("the engine's archive of the image lacks %s, "+
			"since containerd's store keeps no blob of a layer that another image had brought: "+
			"remove the images that share its layers, and pull it again", name)
	}
	return blob, nil
}
