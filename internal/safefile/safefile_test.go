package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	testbed.Check(t, Write(path, []byte("old")))
	if err := Copy(path, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	if got, files := testbed.Read(t, path), testbed.Must(os.ReadDir(filepath.Dir(path))); got != "old" || len(files) != 1 {
		t.Errorf("it holds %q, among %v", got, files)
	}
}
