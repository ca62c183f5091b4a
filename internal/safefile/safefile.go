// Package safefile writes files so that a reader sees the old content or the new, never a part.
package safefile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// TempPrefix starts the name of a file that is still being written, or whose writer was killed.
const TempPrefix = ".tmp-"

// Write replaces the file at path with data.
func Write(path string, data []byte) error { return Copy(path, bytes.NewReader(data)) }

// Copy replaces the file at path with the content of r: a temporary file, a sync, a rename.
func Copy(path string, r io.Reader) error { return replace(path, r, (*os.File).Sync) }

// WriteUnsynced is Write for a file whose readers detect damage, where a sync would only cost time.
func WriteUnsynced(path string, data []byte) error {
	return replace(path, bytes.NewReader(data), func(*os.File) error { return nil })
}

func replace(path string, r io.Reader, sync func(*os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if _, err := io.Copy(temp, r); err != nil {
		temp.Close()
		return err
	}
	if err := errors.Join(temp.Chmod(0o644), sync(temp), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
