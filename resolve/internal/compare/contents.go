package compare

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/rootfs"
)

const (
	// maxGap is how much is fetched for nothing, to read two files in one request.
	maxGap = 128 << 10
	// maxBatch and maxBatches bound the memory of those requests.
	maxBatch   = 4 << 20
	maxBatches = 8
)

// Contents is what an image of one platform holds.
type Contents struct {
	History []v1.History
	Files   []File
	// Packages is nil if only a file list was read, which does not say whose each file is.
	Packages []Package
	// Deleted is the size of the files that its layers hold and later layers delete or replace.
	Deleted int64
}

// File is a file that takes space.
type File struct {
	Names []string // sorted, with no leading slash; a file with hard links has several
	Size  int64
}

// ContentsOf reads an image's tables of contents, or else its file list. It downloads layers only if it has neither.
func ContentsOf(ctx context.Context, client *registry.Client, manifest *cache.Image) (Contents, error) {
	r, err := newImageReader(ctx, client, manifest)
	if err != nil {
		return Contents{}, err
	}
	contents := Contents{History: r.config.History}
	lacksTable := func(layer cache.Blob) bool { return !chunked.Is(layer.Annotations) }
	if slices.ContainsFunc(manifest.Layers, lacksTable) {
		if list := r.storedList(ctx); list != nil {
			contents.Files = filesIn(listingFrom(list))
			contents.Deleted = list.UnusedSize()
			return contents, nil
		}
	}

	s := survey{imageReader: r, records: map[*rootfs.Inode]record{}}
	tree, err := s.stack(ctx)
	if err != nil {
		return Contents{}, err
	}
	for _, layer := range r.scans {
		for _, file := range layer.Additions {
			contents.Deleted += file.Header.Size
		}
	}
	for file, names := range tree.Names() {
		if file.Header.Size > 0 {
			contents.Files = append(contents.Files, File{Names: names, Size: file.Header.Size})
			contents.Deleted -= file.Header.Size
		}
	}
	contents.Packages = sizedPackages(tree, s.records)
	return contents, nil
}

// filesIn joins the names of each file, which share a signature.
func filesIn(files listing) []File {
	bySignature := map[string]File{}
	for name, listed := range files {
		file := bySignature[listed.signature]
		file.Names = append(file.Names, name)
		file.Size += listed.size
		bySignature[listed.signature] = file
	}
	var joined []File
	for _, file := range bySignature {
		if file.Size > 0 {
			slices.Sort(file.Names)
			joined = append(joined, file)
		}
	}
	return joined
}

// A survey scans every layer, and reads the package managers' records on its way.
type survey struct {
	*imageReader
	mu      sync.Mutex
	records map[*rootfs.Inode]record
}

func (s *survey) stack(ctx context.Context) (rootfs.FS, error) {
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(maxParallelScans)
	for n := range s.layers {
		s.scans[n] = &rootfs.Layer{}
		scans.Go(func() error {
			if files := s.tableOfContents(ctx, n); files != nil {
				return s.scanTable(ctx, n, files)
			}
			return s.scanTar(ctx, n)
		})
	}
	if err := scans.Wait(); err != nil {
		return rootfs.FS{}, err
	}
	return s.scannedTree()
}

func (s *survey) keep(file *rootfs.Inode, name string, content []byte) {
	parsed := parseRecord(name, content)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[file] = parsed
}

func (s *survey) scanTar(ctx context.Context, n int) error {
	stream, err := s.layers[n].Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()

	archive := tar.NewReader(stream)
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		file := s.scans[n].Add(header, rootfs.Position{})
		if file == nil || !isRecord(header) {
			continue
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		s.keep(file, header.Name, content)
	}
	return context.Cause(ctx)
}

// A batch is some files of a lazy layer that one request fetches.
type batch struct {
	chunked.Range
	files []wantedFile
}

type wantedFile struct {
	chunked.File
	inode *rootfs.Inode
}

func (f wantedFile) span() chunked.Range {
	span := f.Chunks[0].Range
	for _, chunk := range f.Chunks {
		span.Start = min(span.Start, chunk.Start)
		span.End = max(span.End, chunk.End)
	}
	return span
}

func (s *survey) scanTable(ctx context.Context, n int, files []chunked.File) error {
	var wanted []wantedFile
	for _, file := range files {
		inode := s.scans[n].Add(file.Header, rootfs.Position{})
		if inode != nil && isRecord(file.Header) && len(file.Chunks) > 0 {
			wanted = append(wanted, wantedFile{File: file, inode: inode})
		}
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(maxBatches)
	for _, b := range inBatches(wanted) {
		fetches.Go(func() error { return s.fetch(ctx, n, b) })
	}
	return fetches.Wait()
}

func inBatches(files []wantedFile) []batch {
	slices.SortFunc(files, func(a, b wantedFile) int { return cmp.Compare(a.span().Start, b.span().Start) })
	var batches []batch
	for _, file := range files {
		span := file.span()
		last := len(batches) - 1
		if last < 0 || span.Start-batches[last].End > maxGap || span.End-batches[last].Start > maxBatch {
			batches = append(batches, batch{Range: span})
			last++
		}
		batches[last].End = max(batches[last].End, span.End)
		batches[last].files = append(batches[last].files, file)
	}
	return batches
}

func (s *survey) fetch(ctx context.Context, n int, b batch) error {
	compressed, err := s.client.Range(ctx, s.manifest.Layers[n], b.Start, b.End)
	if err != nil {
		return err
	}
	for _, file := range b.files {
		var content []byte
		for _, chunk := range file.Chunks {
			content, err = chunk.Unpack(compressed[chunk.Start-b.Start:chunk.End-b.Start], content)
			if err != nil {
				return err
			}
		}
		s.keep(file.inode, file.Header.Name, content)
	}
	return nil
}
