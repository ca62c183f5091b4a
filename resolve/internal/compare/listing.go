package compare

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/rootfs"
)

// maxParallelScans bounds the memory of the layers' decoders.
const maxParallelScans = 4

// listing holds the files of an image, by path. It may leave out those that the other image is known to share.
type listing map[string]listedFile

type listedFile struct {
	size      int64
	signature string // a digest of the content and of all metadata but the mtime
}

func listingOf(tree rootfs.FS) listing {
	files := listing{}
	for file, names := range tree.Names() {
		entry := listedFile{size: file.Header.Size, signature: file.Signature(names)}
		for _, name := range names {
			files[name] = entry
			entry.size = 0 // Further names are hard links, which take no space.
		}
	}
	return files
}

// listBoth lists the files of two images, and avoids downloading the layers that they share.
func listBoth(ctx context.Context, a, b *imageReader) (before, after listing, err error) {
	oldList := a.storedList(ctx)
	newList := b.storedList(ctx)
	if oldList != nil && newList != nil {
		return listingFrom(oldList), listingFrom(newList), nil
	}

	// A lazy layer costs only its table of contents, so it is scanned even if it is shared.
	p := pair{a: a, b: b, shared: sharedLayers(a, b)}
	isLazy := func(n int) bool { return chunked.Is(a.manifest.Layers[n].Annotations) }
	if err := p.scan(ctx, isLazy); err != nil {
		return nil, nil, err
	}
	before, after, err = p.listings()
	if err == nil && slices.Equal(a.whiteouts(), b.whiteouts()) {
		return before, after, nil
	}

	// One image has a hard link into the shared layers, or may delete files of theirs that the other keeps.
	everyLayer := func(int) bool { return true }
	if err := p.scan(ctx, everyLayer); err != nil {
		return nil, nil, err
	}
	return p.listings()
}

// sharedLayers returns how many layers two images have in common at the bottom.
func sharedLayers(a, b *imageReader) int {
	aIDs := a.config.RootFS.DiffIDs
	bIDs := b.config.RootFS.DiffIDs
	n := 0
	for n < len(aIDs) && n < len(bIDs) && aIDs[n] == bIDs[n] {
		n++
	}
	return n
}

// pair is two images, whose lowest layers may be the same.
type pair struct {
	a, b   *imageReader
	shared int
}

// scan scans the layers that are not shared, and those shared ones for which wantShared is true.
// It scans no layer twice.
func (p pair) scan(ctx context.Context, wantShared func(n int) bool) error {
	scans, scanCtx := errgroup.WithContext(ctx)
	scans.SetLimit(maxParallelScans)
	start := func(image *imageReader, n int) {
		if image.scans[n] == nil {
			scans.Go(func() error { return image.scan(scanCtx, n) })
		}
	}

	for n := range p.shared {
		if wantShared(n) {
			start(p.a, n)
		}
	}
	for _, image := range []*imageReader{p.a, p.b} {
		for n := p.shared; n < len(image.layers); n++ {
			start(image, n)
		}
	}
	if err := scans.Wait(); err != nil {
		return err
	}
	copy(p.b.scans, p.a.scans[:p.shared])
	return nil
}

// listings returns the files of the layers that have been scanned.
func (p pair) listings() (before, after listing, err error) {
	before, err = p.a.scannedListing()
	if err != nil {
		return nil, nil, err
	}
	after, err = p.b.scannedListing()
	if err != nil {
		return nil, nil, err
	}
	return before, after, nil
}
