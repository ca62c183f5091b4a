package scratch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAFolderIsInUseUntilItIsReleased(t *testing.T) {
	dir := testbed.Must(New(filepath.Join(t.TempDir(), "tmp")))
	if _, claimed := Claim(dir.Path); claimed || !InUse(dir.Path) {
		t.Fatal("a live folder was free")
	}
	dir.Release()
	left, claimed := Claim(dir.Path)
	if !claimed {
		t.Fatal("a released folder was not free")
	}
	left.Remove()
	if _, err := os.Stat(dir.Path); err == nil || InUse(dir.Path) {
		t.Error("a removed folder is still there")
	}
}

func TestLockWaitsForSharers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locks", "key")
	first, second := testbed.Must(Share(t.Context(), path)), testbed.Must(Share(t.Context(), path))
	first()
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Lock(ctx, path, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("beside a sharer: got %v", err)
	}
	defer testbed.Must(Lock(t.Context(), path, second))()
	if _, ok := TryLock(path); ok {
		t.Error("the lock was taken twice")
	}
}

func TestALockThatCannotBeMadeIsNotWaitedFor(t *testing.T) {
	dir := t.TempDir()
	testbed.Write(t, dir, testbed.Files{"file": ""})
	if _, err := Lock(t.Context(), filepath.Join(dir, "file", "key"), func() { t.Error("it blamed a holder") }); err == nil {
		t.Error("it was taken")
	}
}
