package lazy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/safefile"
)

// writeTime is ample for a server to finish writing a block that it has begun.
const writeTime = 100 * time.Millisecond

// openContent opens the file in which a layer's blocks are kept.
func (f Folder) openContent(blob cache.Blob) (*os.File, error) {
	return os.OpenFile(f.File(blob.Digest.Hex), os.O_RDWR|os.O_CREATE, 0o600)
}

// table returns a layer's files, from the folder's copy of its table of contents if that is sound.
func (f Folder) table(ctx context.Context, from Registry, blob cache.Blob) ([]chunked.File, error) {
	table, err := chunked.Locate(blob.Annotations)
	if err != nil {
		return nil, fmt.Errorf("its layer %.12s cannot be read in parts: %w", blob.Digest.Hex, err)
	}
	path := f.File(blob.Digest.Hex + tableSuffix)
	compressed, _ := os.ReadFile(path) // With none, it is fetched.
	files, err := table.Files(compressed)

	for attempt := 0; attempt < maxCorrupt && errors.Is(err, chunked.ErrCorrupt); attempt++ {
		compressed, err = readRange(ctx, from, blob, table.Range)
		if err != nil {
			return nil, err
		}
		files, err = table.Files(compressed)
		if err == nil {
			_ = safefile.Write(path, compressed) // On a full disk, the next job fetches it again.
		}
	}
	return files, err
}

func readRange(ctx context.Context, from Registry, blob cache.Blob, r chunked.Range) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, r.End-r.Start))
	if err := from.ReadRange(ctx, blob.Repo, blob.Descriptor, r.Start, r.End, content); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// openStored opens for reading what has been fetched of a layer, given the path of its content.
// The caller closes the layer's file.
func openStored(path string, blob cache.Blob) (*layer, error) {
	compressed, err := os.ReadFile(path + tableSuffix)
	if err != nil {
		return nil, err
	}
	table, err := chunked.Locate(blob.Annotations)
	if err != nil {
		return nil, err
	}
	files, err := table.Files(compressed)
	if err != nil {
		return nil, err
	}
	l := &layer{Blob: blob}
	l.lay(files)
	l.file, err = os.Open(path)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Check reads all that has been fetched, and says what is damaged.
func (f Folder) Check(about About) error {
	for _, descriptor := range about.Layers {
		if !isSound(f.path(descriptor.Digest.Hex), cache.Blob{Descriptor: descriptor}) {
			return fmt.Errorf("what has been fetched of the layer %s is damaged", descriptor.Digest)
		}
	}
	return nil
}

func isSound(path string, blob cache.Blob) bool {
	l, err := openStored(path, blob)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer l.file.Close()
	for _, b := range l.blocks {
		if !b.isWritten() || b.restore() {
			continue
		}
		time.Sleep(writeTime)
		if !b.restore() {
			return false
		}
	}
	return true
}
