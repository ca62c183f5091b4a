//go:build testbed

package pulling_test

import (
	"archive/tar"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

// capability is the xattr that engines keep: cap_net_raw, or with another fifth byte another right.
func capability(right byte) string {
	return "\x01\x00\x00\x02" + string([]byte{right, 0x20}) + strings.Repeat("\x00", 14)
}

// randomLayer draws from few names, so that any two layers collide in every way: type, content, owner, mode.
func randomLayer(random *rand.Rand, deletes bool) (entries []testbed.TarEntry) {
	var files []string
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, base := range []string{"a", "b", "c c"} {
			name := path.Join(dir, base)
			entry := testbed.File(name, strings.Repeat("x", random.IntN(2)))
			switch kind := random.IntN(10); {
			case kind < 3 && depth < 3:
				entry = testbed.Folder(name)
			case kind == 3:
				entry.Typeflag, entry.Linkname, entry.Content = tar.TypeSymlink, []string{"a", "/nowhere"}[random.IntN(2)], ""
			case kind == 4 && files != nil:
				target := entries[slices.IndexFunc(entries, func(e testbed.TarEntry) bool { return e.Name == files[len(files)-1] })]
				target.Typeflag, target.Linkname, target.Name, target.Content = tar.TypeLink, target.Name, name, ""
				entries = append(entries, target)
				continue
			case kind == 5 && deletes:
				entries = append(entries, testbed.File(path.Join(dir, ".wh."+base), ""))
				continue
			case kind == 6:
				continue
			case kind == 7:
				entry.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": capability(byte(random.IntN(2)))}
			}
			entry.Uid, entry.Gid = 1000*(random.IntN(4)/3), 1000*(random.IntN(4)/3)
			entry.Mode = []int64{entry.Mode, entry.Mode, 0o700, 0o2755}[random.IntN(4)]
			if entries = append(entries, entry); entry.Typeflag == tar.TypeReg {
				files = append(files, name)
			} else if entry.Typeflag == tar.TypeDir {
				if deletes && random.IntN(4) == 0 {
					entries = append(entries, testbed.File(name+"/.wh..wh..opq", ""))
				}
				fill(name, depth+1)
			}
		}
	}
	entries = append(entries, testbed.Folder("t"))
	fill("t", 0)
	return entries
}

func TestADeltaPulledByAnEngineHasTheFilesOfThePlainBuild(t *testing.T) {
	m, host := testbed.NewMachine(t).With(testbed.SharedEngine(t)), testbed.StartRegistry(t).Host
	client := registry.New(registry.Options{Log: ui.New(nil, ui.Quiet)})
	filesOf := func(tag string, image *cache.Image) map[string]string {
		ref := cache.Ref{Repo: host + "/ci", Tag: tag}
		testbed.Check(t, client.Put(t.Context(), ref.Repo, image))
		testbed.Check(t, client.Tag(t.Context(), ref, image))
		container := m.Docker("create", "--network=none", ref.String(), "unused")
		defer m.Docker("rm", container)
		return describe(t, strings.NewReader(string(testbed.Must(m.Command("docker", "export", container).Output()))))
	}
	// It keeps the dead bytes under the limit, so that every change is packed as a delta.
	ballast := []testbed.TarEntry{testbed.File("ballast", strings.Repeat("x", 5000))}
	for seed := range uint64(8) {
		random, options := rand.New(rand.NewPCG(seed, 0)), pack.Options{Dir: t.TempDir(), Compression: cache.Zstd}
		base := randomLayer(random, false)
		var previous *pack.Previous
		for step := range 3 {
			built := testbed.ImageOf(base, ballast, randomLayer(random, true), randomLayer(random, true))
			packed := testbed.Must(pack.Delta(t.Context(), built, 1, previous, options))
			if previous != nil && packed.Afresh != "" {
				t.Fatalf("seed %d, step %d was packed afresh: %s", seed, step, packed.Afresh)
			}
			want := filesOf(fmt.Sprint("plain-", seed, "-", step), testbed.Must(pack.AsBuilt(t.Context(), built, options)))
			if diff := cmp.Diff(want, filesOf(fmt.Sprint("delta-", seed, "-", step), packed.Image)); diff != "" || want["t"] == "" {
				t.Fatalf("seed %d, step %d (-plain +delta):\n%s", seed, step, diff)
			}
			previous = &pack.Previous{Image: packed.Image, DiffIDs: testbed.Must(packed.Image.ConfigFile(t.Context())).RootFS.DiffIDs, List: packed.List}
		}
	}
}

// describe reads a container's export: all of each file but its mtime, with the target of a hard link.
func describe(t *testing.T, export io.Reader) map[string]string {
	t.Helper()
	files := map[string]string{}
	for archive := tar.NewReader(export); ; {
		h, err := archive.Next()
		if err == io.EOF {
			return files
		}
		testbed.Check(t, err)
		files[path.Clean(h.Name)] = fmt.Sprintf("%c %o %d:%d %q %q %q", h.Typeflag, h.Mode, h.Uid, h.Gid, h.Linkname,
			h.PAXRecords["SCHILY.xattr.security.capability"], cache.Hash(testbed.Must(io.ReadAll(archive))))
	}
}
