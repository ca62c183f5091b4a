package hashing

import (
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
	pending := memo.recall(selection.Files)
	// Largest first, so that one big file does not start when the other cores are running out of work.
	slices.SortFunc(pending, func(a, b *dockerctx.File) int { return int(b.Stamp.Size>>20 - a.Stamp.Size>>20) })

	workers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(pending)) {
		workers.Go(func() error {
			buffer := make([]byte, readSize)
			for i := next.Add(1) - 1; i < int64(len(pending)); i = next.Add(1) - 1 {
				if err := digestFile(ctx, selection.Tree, pending[i], buffer); err != nil {
					return fmt.Errorf("hashing %s: %w", pending[i].Path, err)
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	memo.remember(pending)
	return nil
}

func digestFile(ctx context.Context, tree dockerctx.Tree, file *dockerctx.File, buffer []byte) error {
	content, err := tree.Open(file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	for ctx.Err() == nil {
		n, err := content.Read(buffer)
		hash.Write(buffer[:n])
		if err == io.EOF {
			hash.Sum(file.Digest[:0])
			return nil
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
