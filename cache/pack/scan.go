package pack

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

// scanned is all of a layer but the content of its files.
type scanned struct {
	whiteouts []string
	additions []addition
}

type addition struct {
	name string
	*inode
}

// scanAll reads the layers side by side.
func scanAll(ctx context.Context, layers []v1.Layer) ([]scanned, error) {
	all := make([]scanned, len(layers))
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

func scan(ctx context.Context, n int, layer v1.Layer) (found scanned, err error) {
	buffer := make([]byte, copySize)
	err = eachEntry(ctx, layer, func(entry int, header *tar.Header, content io.Reader) error {
		name := cleanName(header.Name)
		if strings.HasPrefix(path.Base(name), whiteoutPrefix) {
			found.whiteouts = append(found.whiteouts, name)
			return nil
		}
		file := &inode{header: essentials(header), at: position{n, entry}}
		hash := sha256.New()
		if strings.HasSuffix(name, ".pyc") {
			file.compiledAt = readCompiledAt(io.TeeReader(content, hash))
		}
		_, err := io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer)
		hash.Sum(file.digest[:0])
		if name != "." && header.Typeflag != tar.TypeXGlobalHeader {
			found.additions = append(found.additions, addition{name, file})
		}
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

// eachContent reads the layers again, and visits the wanted files in the order in which they lie there.
func eachContent(ctx context.Context, layers []v1.Layer, wanted []*inode, visit func(*inode, io.Reader) error) error {
	byPosition, needed := map[position]*inode{}, map[int]bool{}
	for _, file := range wanted {
		byPosition[file.at], needed[file.at.layer] = file, true
	}
	for n, layer := range layers {
		if !needed[n] {
			continue
		}
		err := eachEntry(ctx, layer, func(entry int, _ *tar.Header, content io.Reader) error {
			if file := byPosition[position{n, entry}]; file != nil {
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
