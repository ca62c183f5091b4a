//go:build testbed

// Package compat_test holds this code to what each release promised: its API, and all that it stored.
package compat_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) {
	os.Exit(testbed.Main(m))
}

// release is a commit that users may have run, or written programs against.
type release struct {
	commit string
	mu     sync.Mutex // held while its folder in the test bed is filled
}

var (
	firstRelease  = &release{commit: "9a9e02d"}
	secondRelease = &release{commit: "8431ef6"} // adds notes, parts, lazy layers and records of reads

	releases = []*release{firstRelease, secondRelease}
)

// source returns the folder of the release's source, which comes from git's history.
func (r *release) source(t *testing.T) string {
	t.Helper()
	return r.cached(t, "source", func(path string) {
		archive := filepath.Join(t.TempDir(), "source.tar")
		m := testbed.Developer(t, testbed.Root())
		m.Git("archive", "--output", archive, r.commit)
		testbed.Check(t, os.Mkdir(path, 0o755))
		m.Output("tar", "-x", "-f", archive, "-C", path)
	})
}

// binary returns the path of the release's imgkey.
func (r *release) binary(t *testing.T) string {
	t.Helper()
	source := r.source(t)
	return r.cached(t, "imgkey", func(path string) {
		// Without debug information it links sooner.
		testbed.Developer(t, source).Output("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/imgkey")
	})
}

// cached returns the path of a file or folder that the test bed keeps for the release. If there is none yet, create
// makes it at a temporary path, so that an interrupted run leaves nothing half made.
func (r *release) cached(t *testing.T, name string, create func(path string)) string {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()

	dir := filepath.Join(testbed.Tools(t), "releases", r.commit)
	path := filepath.Join(dir, name)
	if exists(path) {
		return path
	}
	testbed.Check(t, os.MkdirAll(dir, 0o755))
	scratch := testbed.Must(os.MkdirTemp(dir, "tmp"))
	defer os.RemoveAll(scratch)

	create(filepath.Join(scratch, name))
	err := os.Rename(filepath.Join(scratch, name), path)
	if err != nil && !exists(path) { // The tests of another clone may have been quicker.
		t.Fatal(err)
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
