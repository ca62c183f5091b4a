package hashing

import (
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/testbed"
)

// counting is a folder that counts the files that are opened.
type counting struct {
	dockerctx.WorkTree
	opened atomic.Int64
}

func (c *counting) Open(name string) (io.ReadCloser, error) {
	c.opened.Add(1)
	return c.WorkTree.Open(name)
}

// hashAll hashes a folder with a memo as one run does, checks the digests, and returns how many files it read.
func hashAll(tb testing.TB, dir, memoFile string, now time.Time) int64 {
	tb.Helper()
	tree := &counting{WorkTree: dockerctx.WorkTree(dir)}
	memo, _ := OpenMemo(memoFile, now)
	selection := dockerctx.Selection{Tree: tree, Files: testbed.Must(dockerctx.Walk(tree, "."))}
	testbed.Check(tb, Digest(tb.Context(), selection, memo))
	testbed.Check(tb, memo.Save())
	for _, file := range selection.Files {
		if file.Digest != sha256.Sum256([]byte(testbed.Read(tb, dir, file.Path))) {
			tb.Errorf("%s has a wrong digest", file.Path)
		}
	}
	return tree.opened.Load()
}

func TestTheMemoSparesOnlyFilesAtRest(t *testing.T) {
	dir, memo, written := t.TempDir(), filepath.Join(t.TempDir(), "memo"), time.Now()
	testbed.Write(t, dir, testbed.Files{"a": "1", "b": "2", "c": "3"})
	later := written.Add(time.Hour)
	reads := func(when string, now time.Time, want int64) {
		t.Helper()
		if got := hashAll(t, dir, memo, now); got != want {
			t.Errorf("%s: %d files were read, want %d", when, got, want)
		}
	}
	reads("at first", written, 3)
	reads("after a run within a tick of the write", later, 3)
	reads("at rest", later, 0)
	testbed.Write(t, dir, testbed.Files{"b": "longer", "aa": "new"})
	reads("after an edit", later, 2)
	reads("at rest again", later, 0)

	whole := testbed.Read(t, memo)
	for at := range whole {
		damaged := []byte(whole)
		damaged[at] ^= 1
		for _, data := range [][]byte{damaged, damaged[:at]} {
			testbed.Check(t, os.WriteFile(memo, data, 0o600))
			if _, err := OpenMemo(memo, later); err == nil {
				t.Fatalf("damage at byte %d goes unseen", at)
			}
		}
	}
	reads("after damage", later, 4)
	reads("once mended", later, 0)
}

// FuzzMemo checks that no content of the memo's file gives a wrong digest.
func FuzzMemo(f *testing.F) {
	dir, memo, later := f.TempDir(), filepath.Join(f.TempDir(), "memo"), time.Now().Add(time.Hour)
	testbed.Write(f, dir, testbed.Files{"a": "1", "b": "2"})
	hashAll(f, dir, memo, later)
	f.Add([]byte(testbed.Read(f, memo)))
	f.Add([]byte(memoHeader))
	f.Fuzz(func(t *testing.T, data []byte) {
		testbed.Check(t, os.WriteFile(memo, data, 0o600))
		hashAll(t, dir, memo, later)
	})
}

func TestStagingGivesWhatWasHashedOrFails(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	testbed.Write(t, dir, testbed.Files{"d/pin": "1", "run": "#!"})
	testbed.Check(t, os.Chmod(dir+"/run", 0o700))
	tree := dockerctx.WorkTree(dir)
	selection := dockerctx.Selection{Tree: tree, Files: testbed.Must(dockerctx.Walk(tree, "."))}
	testbed.Check(t, Digest(t.Context(), selection, nil))
	testbed.Check(t, selection.Stage(out+"/first"))
	for name, mode := range map[string]os.FileMode{"d": 0o755, "d/pin": 0o644, "run": 0o755} {
		if info := testbed.Must(os.Stat(out + "/first/" + name)); info.Mode().Perm() != mode || !info.ModTime().Equal(dockerctx.StagedTime) {
			t.Errorf("%s is staged with %v and %v", name, info.Mode(), info.ModTime())
		}
	}
	testbed.Write(t, dir, testbed.Files{"d/pin": "2"})
	if err := selection.Stage(out + "/second"); err == nil || !strings.Contains(err.Error(), "d/pin changed") {
		t.Errorf("staging a changed file: %v", err)
	}
}
