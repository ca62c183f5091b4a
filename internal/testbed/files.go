package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Files maps paths to contents. A content that starts with "#!" is executable, "-> TARGET" is a link,
// and a path that ends in a slash is a folder.
type Files map[string]string

// Write puts files under dir, replacing those that are there.
func Write(tb testing.TB, dir string, files Files) {
	tb.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, "/") {
			Check(tb, os.MkdirAll(path, 0o755))
		} else {
			Check(tb, replaceFile(path, content))
		}
	}
}

// replaceFile makes path the file, program or link that content describes.
func replaceFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		return os.Symlink(target, path)
	}
	if strings.HasPrefix(content, "#!") {
		return os.WriteFile(path, []byte(content), 0o755)
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// Read returns a file's content.
func Read(tb testing.TB, path ...string) string {
	tb.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	Check(tb, err)
	return string(content)
}
