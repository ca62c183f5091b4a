package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// Take is given a layer's tar stream as it leaves the engine, and returns a blob with the same content.
// If it has one already, it need not read the stream.
type Take func(ctx context.Context, diffID v1.Hash, layer io.Reader) (cache.Blob, error)

// Save returns an image's config and layers, in no manifest: the layers may be plain tar, and lack a size or a digest.
// They are read in place if that is allowed, and then the engine must keep the image for as long as they are.
// Otherwise they go to take, which may be nil, or else into dir.
func (e *Engine) Save(ctx context.Context, image, dir string, take Take) (*cache.Image, error) {
	details, err := e.Inspect(ctx, image)
	if err != nil {
		return nil, fmt.Errorf("finding %s in the engine: %w", image, err)
	}
	if stored, err := e.inPlace(ctx, details); err == nil {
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

// saved holds the files of the archive that `docker save` writes, by their names.
type saved map[string]cache.Blob

// readSaved reads an archive once, in which the list of layers comes last. Since Docker 25 a plain layer has its
// diff ID for a name, and so can be taken at once. The rest must wait in dir.
func readSaved(ctx context.Context, stream io.Reader, diffIDs []v1.Hash, dir string, take Take) (saved, error) {
	files, links := saved{}, map[string]string{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		layer := slices.IndexFunc(diffIDs, func(diffID v1.Hash) bool { return cache.LayoutPath(diffID) == header.Name })
		switch {
		case header.Typeflag == tar.TypeSymlink: // a layer that the image has twice
			links[header.Name] = path.Join(path.Dir(header.Name), header.Linkname)
		case header.Typeflag != tar.TypeReg:
		case layer >= 0 && take != nil:
			files[header.Name], err = take(ctx, diffIDs[layer], archive)
		default:
			files[header.Name], err = setAside(header.Name, archive, dir)
		}
		if err != nil {
			return nil, err
		}
	}
	for name, target := range links {
		files[name] = files[target]
	}
	return files, nil
}

// setAside writes a file of the archive to dir. One of containerd's store is compressed, and named by its digest.
func setAside(name string, content io.Reader, dir string) (cache.Blob, error) {
	blob, err := spool(content, dir)
	if err != nil {
		return blob, err
	}
	file, err := blob.Open(context.Background())
	if err != nil {
		return blob, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 4))
	if bytes.HasPrefix(start, []byte("\x1f\x8b\x08")) {
		blob.MediaType = types.OCILayer
	} else if bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")) {
		blob.MediaType = types.OCILayerZStd
	}
	blob.Digest, _ = v1.NewHash("sha256:" + path.Base(name)) // Only a compressed layer needs it.
	return blob, err
}

// spool writes content to a new file in dir. The blob has only its size.
func spool(content io.Reader, dir string) (cache.Blob, error) {
	file, err := os.CreateTemp(dir, "spool")
	if err != nil {
		return cache.Blob{}, err
	}
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, copySize))
	return cache.FileBlob(v1.Descriptor{Size: size}, file.Name()), errors.Join(err, file.Close())
}

func (s saved) image(ctx context.Context) (*cache.Image, error) {
	var missing error
	file := func(name string) cache.Blob {
		if s[name].Open == nil {
			missing = fmt.Errorf("the engine's archive of the image lacks %s, since containerd's store keeps no blob of a layer "+
				"that another image had brought: remove the images that share its layers, and pull it again", name)
		}
		return s[name]
	}
	list := file("manifest.json")
	if missing != nil {
		return nil, missing
	}
	raw, err := list.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	var listed tarball.Manifest
	if err := json.Unmarshal(raw, &listed); err != nil || len(listed) != 1 {
		return nil, errors.Join(errors.New("the engine's archive does not list exactly one image"), err)
	}
	image := &cache.Image{Config: file(listed[0].Config)}
	for _, name := range listed[0].Layers {
		image.Layers = append(image.Layers, file(name))
	}
	return image, missing
}
