//go:build bench

package bench_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/internal/testbed"
)

const copyAll = "FROM scratch\nCOPY data /data\n"

func BenchmarkFirstKey(b *testing.B) {
	m := testbed.NewMachine(b)
	m.Write(testbed.Files{".ci/docker/Dockerfile": copyAll, ".ci/docker/data/": ""})
	var paths []string
	content := make([]byte, 10_000_000)
	for i := range 200 {
		testbed.Must(rand.NewChaCha8([32]byte{byte(i)}).Read(content))
		paths = append(paths, filepath.Join(m.Dir, ".ci/docker/data", fmt.Sprint(i)))
		testbed.Check(b, os.WriteFile(paths[i], content, 0o644))
	}
	times := medians(7, func() {
		testbed.Check(b, os.RemoveAll(m.Cache))
		m.Imgkey("key").OK()
	}, func() { testbed.Check(b, hashAll(paths)) })
	compare("first key of 2 GB / SHA-256 on all cores", times[0], times[1])
}

func hashAll(paths []string) error {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for _, path := range paths {
		workers.Go(func() error {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.CopyBuffer(sha256.New(), struct{ io.Reader }{file}, make([]byte, 256<<10))
			return err
		})
	}
	return workers.Wait()
}

func BenchmarkRepeatKey(b *testing.B) {
	small, large := withFiles(b, 10_000), withFiles(b, 100_000)
	time.Sleep(3 * time.Second) // Neither git nor imgkey trusts a file that has only just changed.
	key := func(m *testbed.Machine) func() { return func() { m.Imgkey("key").OK() } }
	first := func(m *testbed.Machine) func() {
		return func() {
			testbed.Check(b, os.RemoveAll(m.Cache))
			m.Imgkey("key").OK()
		}
	}
	cold := medians(5, first(large), first(small))
	large.Git("status")
	warm := medians(21, key(large), func() { large.Git("status") }, key(small))
	_, megabytes, _ := measured(large, "key")
	compare("repeat key of 100,000 files / git status", warm[0], warm[1], peak(megabytes))
	compare("repeat key of 100,000 files / of 10,000", warm[0], warm[2])
	compare("first key of 100,000 files / of 10,000", cold[0], cold[1])
}

// withFiles returns a repository whose context has n small files, a hundred to a folder.
func withFiles(b *testing.B, n int) *testbed.Machine {
	b.Helper()
	m, files := testbed.NewMachine(b), testbed.Files{".ci/docker/Dockerfile": copyAll}
	for i := range n {
		files[fmt.Sprintf(".ci/docker/data/%d/%d/file-%d.py", i/10_000, i/100, i)] = fmt.Sprintf("value = %d\n", i%1000)
	}
	m.Commit(files)
	return m
}
