package rootfs

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"path"
	"runtime"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

// maxScans bounds the memory of a scan, since a compressed layer takes a decoder's buffers.
const maxScans = 4

const copySize = 256 << 10

// Layer is all of a layer but the content of its files.
type Layer struct {
	Whiteouts []string
	Additions []Addition
}

// Addition is a file that a layer brings.
type Addition struct {
	Name string
	*Inode
}

// Add takes in the next entry of a layer, and returns its file, or nil if it is none.
func (l *Layer) Add(header *tar.Header, at Position) *Inode {
	switch name := cleanName(header.Name); {
	case strings.HasPrefix(path.Base(name), WhiteoutPrefix):
		l.Whiteouts = append(l.Whiteouts, name)
	case name != "." && header.Typeflag != tar.TypeXGlobalHeader:
		l.Additions = append(l.Additions, Addition{name, &Inode{Header: essentials(header), At: at}})
		return l.Additions[len(l.Additions)-1].Inode
	}
	return nil
}

// Scan reads the layers side by side.
func Scan(ctx context.Context, layers []v1.Layer) ([]Layer, error) {
	all := make([]Layer, len(layers))
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(min(runtime.GOMAXPROCS(0), maxScans))
	for n, layer := range layers {
		scans.Go(func() (err error) {
			all[n], err = scan(ctx, n, layer)
			return err
		})
	}
	return all, scans.Wait()
}

func scan(ctx context.Context, n int, layer v1.Layer) (found Layer, err error) {
	buffer := make([]byte, copySize)
	err = eachEntry(ctx, layer, func(entry int, header *tar.Header, content io.Reader) error {
		file := found.Add(header, Position{n, entry})
		if file == nil {
			return nil
		}
		hash := sha256.New()
		if strings.HasSuffix(header.Name, ".pyc") {
			file.CompiledAt = readCompiledAt(io.TeeReader(content, hash))
		}
		_, err := io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer)
		hash.Sum(file.Digest[:0])
		return err
	})
	return found, err
}

// essentials keeps what an engine takes from a header.
func essentials(h *tar.Header) tar.Header {
	kept := tar.Header{
		Typeflag: h.Typeflag, Linkname: h.Linkname, Size: h.Size, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid,
		ModTime: h.ModTime.Truncate(time.Second), Devmajor: h.Devmajor, Devminor: h.Devminor,
	}
	for key, value := range h.PAXRecords {
		if strings.HasPrefix(key, xattrPrefix) {
			if kept.PAXRecords == nil {
				kept.PAXRecords = map[string]string{}
			}
			kept.PAXRecords[key] = value
		}
	}
	return kept
}

func eachEntry(ctx context.Context, layer v1.Layer, visit func(entry int, header *tar.Header, content io.Reader) error) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	archive := tar.NewReader(bufio.NewReaderSize(stream, 64<<10))
	for entry := 0; ctx.Err() == nil; entry++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err := io.Copy(io.Discard, stream) // A reader that checks a digest does so at the very end.
			return err
		} else if err != nil {
			return err
		}
		if err := visit(entry, header, archive); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// EachContent reads the layers again, and visits the wanted files in the order in which they lie there.
func EachContent(ctx context.Context, layers []v1.Layer, wanted []*Inode, visit func(*Inode, io.Reader) error) error {
	byPosition, needed := map[Position]*Inode{}, map[int]bool{}
	for _, file := range wanted {
		byPosition[file.At], needed[file.At.Layer] = file, true
	}
	for n, layer := range layers {
		if !needed[n] {
			continue
		}
		err := eachEntry(ctx, layer, func(entry int, _ *tar.Header, content io.Reader) error {
			if file := byPosition[Position{n, entry}]; file != nil {
				return visit(file, content)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Of reads an image, and returns its layers and its files.
func Of(ctx context.Context, image v1.Image) ([]v1.Layer, FS, error) {
	layers, err := image.Layers()
	if err != nil {
		return nil, FS{}, err
	}
	scans, err := Scan(ctx, layers)
	if err != nil {
		return nil, FS{}, err
	}
	files, err := Stack(scans)
	return layers, files, err
}
