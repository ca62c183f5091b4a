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
			continue
		}
		Check(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		Check(tb, os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			Check(tb, os.Symlink(target, path))
			continue
		}
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		Check(tb, os.WriteFile(path, []byte(content), mode))
	}
}

// Read returns a file's content.
func Read(tb testing.TB, path ...string) string {
	tb.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	Check(tb, err)
	return string(content)
}
