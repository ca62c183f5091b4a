package hashing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/dockerctx"
)

// readSize is small enough to stay in a core's own cache between the read and the hash.
const readSize = 256 << 10

// Digest fills in the digests of the selected files, on every core. The memo may be nil.
func Digest(ctx context.Context, selection dockerctx.Selection, memo *Memo) error {
	pending := withContent(selection.Files)
	if memo == nil {
		return digestFiles(ctx, selection.Tree, pending)
	}
	pending = memo.recall(pending)
	if err := digestFiles(ctx, selection.Tree, pending); err != nil {
		return err
	}
	memo.remember(pending)
	return nil
}

// withContent returns the files that have a digest: all but folders and links.
func withContent(files []dockerctx.File) []*dockerctx.File {
	found := make([]*dockerctx.File, 0, len(files))
	for i := range files {
		if files[i].HasContent() {
			found = append(found, &files[i])
		}
	}
	return found
}

// digestFiles reads and hashes the files. It reorders the slice.
func digestFiles(ctx context.Context, tree dockerctx.Tree, files []*dockerctx.File) error {
	// Largest first, so that a big file does not start when the other cores are running out of work.
	slices.SortFunc(files, func(a, b *dockerctx.File) int {
		return cmp.Compare(mebibytes(b), mebibytes(a))
	})

	var taken atomic.Int64 // how many of the files the workers have started on
	workers, ctx := errgroup.WithContext(ctx)
	work := func() error {
		buffer := make([]byte, readSize)
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(files) {
				return nil
			}
			if err := digestFile(ctx, tree, files[i], buffer); err != nil {
				return fmt.Errorf("hashing %s: %w", files[i].Path, err)
			}
		}
	}
	for range min(runtime.GOMAXPROCS(0), len(files)) {
		workers.Go(work)
	}
	return workers.Wait()
}

// mebibytes returns a file's size rounded down, so that sorting has no work to do among small files.
func mebibytes(file *dockerctx.File) int64 {
	return file.Stamp.Size >> 20
}

func digestFile(ctx context.Context, tree dockerctx.Tree, file *dockerctx.File, buffer []byte) error {
	content, err := tree.Open(file.Path)
	if err != nil {
		return err
	}
	defer content.Close()

	// This is not io.CopyBuffer, because a large file must not delay a cancellation.
	hash := sha256.New()
	for {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n, err := content.Read(buffer)
		hash.Write(buffer[:n])
		if err == io.EOF {
			break
		}
		if err != nil {
			return err
		}
	}
	hash.Sum(file.Digest[:0])
	return nil
}
