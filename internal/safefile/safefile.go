// Package safefile writes files so that a reader sees the old content or the new, never a part.
package safefile

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
)

// TempPrefix starts the name of a file that is still being written, or whose writer was killed.
const TempPrefix = ".tmp-"

// durability says whether a file is synced to disk before it is renamed.
type durability int

const (
	synced durability = iota
	unsynced
)

// Write replaces the file at path with data.
func Write(path string, data []byte) error {
	return replace(path, bytes.NewReader(data), synced)
}

// Copy replaces the file at path with the content of r.
func Copy(path string, r io.Reader) error {
	return replace(path, r, synced)
}

// WriteUnsynced is a faster Write that a power loss can leave damaged. Use it where readers detect damage.
func WriteUnsynced(path string, data []byte) error {
	return replace(path, bytes.NewReader(data), unsynced)
}

// replace writes a temporary file beside path, and renames it.
func replace(path string, r io.Reader, mode durability) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, TempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())

	if err := fill(temp, r, mode); err != nil {
		temp.Close()
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

func fill(file *os.File, r io.Reader, mode durability) error {
	if _, err := io.Copy(file, r); err != nil {
		return err
	}
	if err := file.Chmod(0o644); err != nil {
		return err
	}
	if mode == unsynced {
		return nil
	}
	return file.Sync()
}
