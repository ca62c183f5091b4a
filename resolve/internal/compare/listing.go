package compare

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// listing is the files of an image, by path. It may leave out those that the other image is known to share.
type listing map[string]listed

type listed struct {
	size      int64
	signature string
}

// side is one of two images, of which as little as possible is downloaded.
type side struct {
	client   *registry.Client
	manifest *cache.Image
	config   *v1.ConfigFile
	layers   []v1.Layer
	scans    []*rootfs.Layer // nil where a layer has not been read
}

func open(ctx context.Context, client *registry.Client, manifest *cache.Image) (s *side, err error) {
	config, err := manifest.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	manifest.Config.Open = cache.BytesBlob("", config).Open // It is read several times.
	s = &side{client: client, manifest: manifest, scans: make([]*rootfs.Layer, len(manifest.Layers))}
	if s.config, err = manifest.ConfigFile(ctx); err != nil {
		return nil, err
	}
	unpacked, err := manifest.Unpacked(ctx)
	if err == nil {
		s.layers, err = unpacked.Layers()
	}
	return s, err
}

// stored returns the file list that a delta has beside it, or nil.
func (s *side) stored(ctx context.Context) listing {
	repo := s.manifest.Config.Repo
	if repo == "" {
		return nil
	}
	image, err := s.client.Get(ctx, cache.Ref{Repo: repo, Tag: cache.Tag{Kind: cache.FilesTag, ID: s.manifest.Digest().Hex}.String()})
	if err != nil {
		return nil
	}
	list, err := pack.ReadList(ctx, image)
	if err != nil {
		return nil
	}
	files := listing{}
	list.Each(func(name string, size int64, signature string) { files[name] = listed{size, signature} })
	return files
}

// table returns the files of a lazy layer, or nil.
func (s *side) table(ctx context.Context, n int) []chunked.File {
	blob := s.manifest.Layers[n]
	table, err := chunked.Locate(blob.Annotations)
	var packed bytes.Buffer
	if err != nil || blob.Repo == "" || s.client.ReadRange(ctx, blob.Repo, blob.Descriptor, table.Start, table.End, &packed) != nil {
		return nil
	}
	files, _ := table.Files(packed.Bytes()) // Without it, the layer is read.
	return files
}

func (s *side) scan(ctx context.Context, n int) error {
	files := s.table(ctx, n)
	if files == nil {
		scans, err := rootfs.Scan(ctx, s.layers[n:n+1])
		s.scans[n] = &scans[0]
		return err
	}
	s.scans[n] = &rootfs.Layer{}
	for _, file := range files {
		if added := s.scans[n].Add(file.Header, rootfs.Position{}); added != nil {
			if added.Digest = sha256.Sum256(nil); file.Digest.Validate() == nil {
				_, _ = hex.Decode(added.Digest[:], []byte(file.Digest.Encoded()))
			}
		}
	}
	return nil
}

func (s *side) stack() (listing, error) {
	tree := rootfs.New()
	for _, layer := range s.scans {
		if layer != nil {
			if err := tree.Apply(*layer); err != nil {
				return nil, err
			}
		}
	}
	files := listing{}
	for file, names := range tree.Names() {
		size := file.Header.Size
		for _, name := range names {
			files[name], size = listed{size, file.Signature(names)}, 0
		}
	}
	return files, nil
}

func (s *side) whiteouts() (names []string) {
	for _, layer := range s.scans {
		if layer != nil {
			names = append(names, layer.Whiteouts...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// listBoth reads the layers that the two start with only if that is cheap, or if one deletes from them what the other does not.
func listBoth(ctx context.Context, a, b *side) (before, after listing, err error) {
	if before, after = a.stored(ctx), b.stored(ctx); before != nil && after != nil {
		return before, after, nil
	}
	shared := 0
	for shared < min(len(a.layers), len(b.layers)) && a.config.RootFS.DiffIDs[shared] == b.config.RootFS.DiffIDs[shared] {
		shared++
	}
	for _, all := range []bool{false, true} {
		scans, scanning := errgroup.WithContext(ctx)
		scans.SetLimit(4)
		for _, s := range []*side{a, b} {
			for n, layer := range s.manifest.Layers {
				if s.scans[n] == nil && (n >= shared || s == a && (all || chunked.Is(layer.Annotations))) {
					scans.Go(func() error { return s.scan(scanning, n) })
				}
			}
		}
		if err := scans.Wait(); err != nil {
			return nil, nil, err
		}
		copy(b.scans[:shared], a.scans)
		if before, err = a.stack(); err == nil {
			after, err = b.stack()
		}
		if err == nil && slices.Equal(a.whiteouts(), b.whiteouts()) {
			break
		}
	}
	return before, after, err
}

// read returns a file's content from the highest layer that has it, or nothing.
func (s *side) read(ctx context.Context, name string) ([]byte, error) {
	for n, blob := range slices.Backward(s.manifest.Layers) {
		if scan := s.scans[n]; scan != nil && !slices.ContainsFunc(scan.Additions, func(file rootfs.Addition) bool { return file.Name == name }) {
			continue
		}
		content, found, err := s.readFrom(ctx, n, blob, name)
		if found || err != nil {
			return content, err
		}
	}
	return nil, nil
}

func (s *side) readFrom(ctx context.Context, n int, blob cache.Blob, name string) (content []byte, found bool, err error) {
	if files := s.table(ctx, n); files != nil {
		i := slices.IndexFunc(files, func(file chunked.File) bool { return path.Clean("/"+file.Header.Name) == "/"+name })
		for k := 0; i >= 0 && k < len(files[i].Chunks) && err == nil; k++ {
			var frames bytes.Buffer
			chunk := files[i].Chunks[k]
			if err = s.client.ReadRange(ctx, blob.Repo, blob.Descriptor, chunk.Start, chunk.End, &frames); err == nil {
				content, err = chunk.Unpack(frames.Bytes(), content)
			}
		}
		return content, i >= 0, err
	}
	stream, err := s.layers[n].Uncompressed()
	if err != nil {
		return nil, false, err
	}
	defer stream.Close()
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		if path.Clean("/"+header.Name) == "/"+name {
			content, err = io.ReadAll(io.LimitReader(archive, maxDatabase))
			return content, true, err
		}
	}
}
