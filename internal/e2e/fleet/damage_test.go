//go:build testbed

package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestADamagedCacheCostsOnlyTime(t *testing.T) {
	t.Parallel()
	harms := map[string]func([]byte) []byte{
		"truncated": func(data []byte) []byte { return data[:len(data)/3] },
		"garbled":   func(data []byte) []byte { return []byte(large("noise")[:len(data)]) },
	}
	for how, harm := range harms {
		for _, part := range []string{"index.db", "store/index.json", "store/blobs", "."} {
			t.Run(how+" "+part, func(t *testing.T) {
				m := laptop(t, "a")
				m.Imgkey("resolve").OK()
				for _, path := range filesUnder(filepath.Join(m.Cache, part)) {
					testbed.Check(t, os.WriteFile(path, harm([]byte(testbed.Read(t, path))), 0o600))
				}
				run(t, m, "resolve").Exits(0, "damaged", "set aside")
				lacks(t, m.Imgkey("resolve", "--no-build").OK().Stderr, "warning")
				exports(t, m, "a")
			})
		}
	}
}

func TestASpoiltLayerIsNeitherExportedNorPublished(t *testing.T) {
	t.Parallel()
	f, payload := newFleet(t), large("a")
	m := f.runner(payload)
	spoil := func() {
		m.Imgkey("resolve", "--offline", "--json").Is("built")
		for _, path := range filesUnder(m.Cache + "/store/blobs") {
			if content := testbed.Read(t, path); len(content) > 1<<20 {
				testbed.Check(t, os.WriteFile(path, flipped([]byte(content)), 0o600))
			}
		}
	}
	spoil()
	m.Imgkey("export", "--offline", "-o", "out").Exits(3, "set aside")
	spoil()
	f.holds(m.Imgkey("resolve", "--json").Exits(0, "set aside").Is("built"), payload)
}

func TestAnIndexHeldByAStuckProcess(t *testing.T) {
	t.Parallel()
	m := laptop(t, "a")
	built := m.Imgkey("resolve", "--json").Is("built")
	unlock, held := scratch.TryLock(m.Cache + "/index.db.lock")
	defer unlock()
	equal(t, "the lock is taken", held, true)
	equal(t, "the digest", run(t, m, "resolve", "--json").Exits(0, "going on without the index").Is("hit").Digest, built.Digest)
}

func mount(t *testing.T, m *testbed.Machine, args ...string) {
	t.Helper()
	m.Output("mount", args...)
	t.Cleanup(func() { m.Output("umount", args[len(args)-1]) })
}

func TestAReadOnlyCache(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"", "/store", "/tmp"} {
		m := laptop(t, "a")
		m.Imgkey("resolve").OK()
		m.Setenv("TMPDIR", t.TempDir())
		mount(t, m, "--bind", "-o", "ro", m.Cache+part, m.Cache+part)
		m.Write(bundle("b"))
		m.Imgkey("resolve", "--json").Exits(0, "set aside", "read-only").Is("built")
		m.Imgkey("resolve", "--json").Is("hit")
		exports(t, m, "b")
	}
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	f, payload := newFleet(t), large("a")
	f.publish(payload)
	// Each size fills up at another step: the first file, the staging, the packing, the store.
	for _, kilobytes := range []int{4, 600, 1800, 3000} {
		m := f.runner(payload)
		testbed.Check(t, os.MkdirAll(m.Cache, 0o755))
		mount(t, m, "-t", "tmpfs", "-o", fmt.Sprintf("size=%dk", kilobytes), "tmpfs", m.Cache)
		m.Imgkey("resolve", "--json").Is("hit")
		if kilobytes<<10 < len(payload) {
			run(t, m, "export", "-o", "out").Exits(1, "the disk is full")
		}
		run(t, m, "resolve", "--offline").Exits(1, "the disk is full")
		equal(t, "scratch files", strings.Join(filesUnder(m.Cache+"/tmp"), " "), "")
		m.Imgkey("resolve", "--offline", "--no-build").Exits(3)

		m.Output("mount", "-o", "remount,size=32m", m.Cache)
		m.Imgkey("resolve", "--offline", "--json").Is("built")
		exports(t, m, payload, "--offline")
		exports(t, m, payload)
	}
}

func TestAKilledRunTakesItsScriptAlong(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	m.Write(testbed.Files{".ci/docker/build.sh": "#!/bin/sh\ntrap 'touch \"$HOME/stopped\"; exit' TERM\necho started\nwhile [ -d \"$HOME\" ]; do sleep 0.05; done\n"})
	j := start(t, m, "resolve", "ci")
	j.says("started")
	j.kill()
	testbed.Eventually(t, "the script to be stopped", func() bool { return len(filesUnder(m.Home+"/stopped")) == 1 })
}
