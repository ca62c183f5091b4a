package testbed

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// TarEntry is one entry of a layer.
type TarEntry struct {
	tar.Header
	Content string
}

// entryTime is fixed, so that the same entries make the same layer.
var entryTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// File returns the entry of a plain file.
func File(name, content string) TarEntry {
	return TarEntry{
		Header:  tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, ModTime: entryTime},
		Content: content,
	}
}

// Folder returns the entry of a folder.
func Folder(name string) TarEntry {
	return TarEntry{
		Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: entryTime},
	}
}

// ImageOf returns an image for linux/amd64 with these layers.
func ImageOf(layers ...[]TarEntry) v1.Image {
	image := Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: "amd64",
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Env: []string{"PATH=/bin"}},
	}))
	for _, entries := range layers {
		image = Must(mutate.AppendLayers(image, layerOf(entries)))
	}
	return image
}

func layerOf(entries []TarEntry) v1.Layer {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, entry := range entries {
		entry.Size = int64(len(entry.Content))
		mustSucceed(archive.WriteHeader(&entry.Header))
		Must(io.WriteString(archive, entry.Content))
	}
	mustSucceed(archive.Close())

	open := func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Bytes())), nil
	}
	return Must(tarball.LayerFromOpener(open, tarball.WithCompressedCaching))
}

// LayerBytes returns all layers of a published image as one text, including the files that later layers delete.
func LayerBytes(tb testing.TB, ref string) string {
	tb.Helper()
	parsed := Must(name.ParseReference(ref))
	image := Must(remote.Image(parsed, remote.WithContext(tb.Context())))

	var all strings.Builder
	for _, layer := range Must(image.Layers()) {
		content := Must(layer.Uncompressed())
		Must(io.Copy(&all, content))
		content.Close()
	}
	return all.String()
}

// FilesIn returns the plain files of an image.
func FilesIn(tb testing.TB, image v1.Image) Files {
	tb.Helper()
	layers, tree, err := rootfs.Of(tb.Context(), image)
	Check(tb, err)
	names := tree.Names()
	files := Files{}
	read := func(file *rootfs.Inode, content io.Reader) error {
		text, err := io.ReadAll(content)
		if file.Header.Typeflag == tar.TypeReg {
			files[names[file][0]] = string(text)
		}
		return err
	}
	Check(tb, rootfs.EachContent(tb.Context(), layers, slices.Collect(maps.Keys(names)), read))
	return files
}
