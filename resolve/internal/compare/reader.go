package compare

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// maxFileSize bounds a file that is read into memory. It is many times dpkg's database of a whole desktop.
const maxFileSize = 64 << 20

// An imageReader lists and reads an image's files, and downloads as little of it as it can.
type imageReader struct {
	client   *registry.Client
	manifest *cache.Image
	config   *v1.ConfigFile
	layers   []v1.Layer
	scans    []*rootfs.Layer // nil for a layer that has not been scanned
}

func newImageReader(ctx context.Context, client *registry.Client, image *cache.Image) (*imageReader, error) {
	// The config is read several times, so keep it in memory.
	rawConfig, err := image.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	manifest := *image
	manifest.Config.Open = cache.BytesBlob("", rawConfig).Open

	config, err := manifest.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	unpacked, err := manifest.Unpacked(ctx)
	if err != nil {
		return nil, err
	}
	layers, err := unpacked.Layers()
	if err != nil {
		return nil, err
	}
	return &imageReader{
		client:   client,
		manifest: &manifest,
		config:   config,
		layers:   layers,
		scans:    make([]*rootfs.Layer, len(layers)),
	}, nil
}

// storedList returns the file list that is published beside a delta, or nil if none can be read.
func (r *imageReader) storedList(ctx context.Context) *pack.List {
	repo := r.manifest.Config.Repo
	if repo == "" {
		return nil
	}
	tag := cache.Tag{Kind: cache.FilesTag, ID: r.manifest.Digest().Hex}
	image, err := r.client.Get(ctx, cache.Ref{Repo: repo, Tag: tag.String()})
	if err != nil {
		return nil
	}
	list, err := pack.ReadList(ctx, image)
	if err != nil {
		return nil
	}
	return list
}

func listingFrom(list *pack.List) listing {
	files := listing{}
	list.Each(func(name string, size int64, signature string) {
		files[name] = listedFile{size: size, signature: signature}
	})
	return files
}

// scannedListing returns the files that the scanned layers make.
func (r *imageReader) scannedListing() (listing, error) {
	tree, err := r.scannedTree()
	if err != nil {
		return nil, err
	}
	return listingOf(tree), nil
}

func (r *imageReader) scannedTree() (rootfs.FS, error) {
	var layers []rootfs.Layer
	for _, layer := range r.scans {
		if layer != nil {
			layers = append(layers, *layer)
		}
	}
	return rootfs.Stack(layers)
}

// whiteouts returns the sorted set of whiteouts in the scanned layers.
func (r *imageReader) whiteouts() []string {
	var names []string
	for _, layer := range r.scans {
		if layer != nil {
			names = append(names, layer.Whiteouts...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// scan lists the entries of layer n: from its table of contents if it has one, and otherwise by downloading it.
func (r *imageReader) scan(ctx context.Context, n int) error {
	if files := r.tableOfContents(ctx, n); files != nil {
		r.scans[n] = layerFromTable(files)
		return nil
	}
	scans, err := rootfs.Scan(ctx, r.layers[n:n+1])
	if err != nil {
		return err
	}
	r.scans[n] = &scans[0]
	return nil
}

// tableOfContents returns the files of layer n if it is a lazy layer in a registry, and otherwise nil.
// A failure is nil too, since the layer itself can still be read.
func (r *imageReader) tableOfContents(ctx context.Context, n int) []chunked.File {
	blob := r.manifest.Layers[n]
	if blob.Repo == "" {
		return nil
	}
	table, err := chunked.Locate(blob.Annotations)
	if err != nil {
		return nil
	}
	compressed, err := r.client.Range(ctx, blob, table.Start, table.End)
	if err != nil {
		return nil
	}
	files, err := table.Files(compressed)
	if err != nil {
		return nil
	}
	return files
}

// layerFromTable returns what a scan of a lazy layer would find.
func layerFromTable(files []chunked.File) *rootfs.Layer {
	layer := &rootfs.Layer{}
	for _, file := range files {
		if inode := layer.Add(file.Header, rootfs.Position{}); inode != nil {
			inode.Digest = contentDigest(file)
		}
	}
	return layer
}

// contentDigest returns the SHA-256 of a file's content. A table has none for a file with no content.
func contentDigest(file chunked.File) [sha256.Size]byte {
	if file.Digest.Validate() != nil {
		return sha256.Sum256(nil)
	}
	decoded, _ := hex.DecodeString(file.Digest.Encoded()) // It has just been validated.
	return [sha256.Size]byte(decoded)
}

// readFile returns a file's content from the highest layer that has it, or nil if none has.
func (r *imageReader) readFile(ctx context.Context, name string) ([]byte, error) {
	for n, scan := range slices.Backward(r.scans) {
		if scan != nil && !adds(scan, name) {
			continue
		}
		content, found, err := r.readFromLayer(ctx, n, name)
		if err != nil {
			return nil, err
		}
		if found {
			return content, nil
		}
	}
	return nil, nil
}

func adds(layer *rootfs.Layer, name string) bool {
	return slices.ContainsFunc(layer.Additions, func(file rootfs.Addition) bool { return file.Name == name })
}

// readFromLayer returns a file's content in layer n, and reports whether the layer has the file.
func (r *imageReader) readFromLayer(ctx context.Context, n int, name string) (content []byte, found bool, err error) {
	files := r.tableOfContents(ctx, n)
	if files == nil {
		return readFromTar(r.layers[n], name)
	}
	i := slices.IndexFunc(files, func(file chunked.File) bool { return hasName(file.Header, name) })
	if i < 0 {
		return nil, false, nil
	}

	for _, chunk := range files[i].Chunks {
		compressed, err := r.client.Range(ctx, r.manifest.Layers[n], chunk.Start, chunk.End)
		if err != nil {
			return nil, false, err
		}
		content, err = chunk.Unpack(compressed, content)
		if err != nil {
			return nil, false, err
		}
	}
	return content, true, nil
}

func readFromTar(layer v1.Layer, name string) (content []byte, found bool, err error) {
	stream, err := layer.Uncompressed()
	if err != nil {
		return nil, false, err
	}
	defer stream.Close()

	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, false, nil
		}
		if err != nil {
			return nil, false, err
		}
		if !hasName(header, name) {
			continue
		}
		content, err := io.ReadAll(io.LimitReader(archive, maxFileSize))
		if err != nil {
			return nil, false, err
		}
		return content, true, nil
	}
}

// hasName reports whether a tar entry is the file at name, however the archive spells it.
func hasName(header *tar.Header, name string) bool {
	return path.Clean("/"+header.Name) == "/"+name
}
