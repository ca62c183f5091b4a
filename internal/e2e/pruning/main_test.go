//go:build testbed

// Package pruning tests ls, prune and verify against a real registry, a real engine and real git.
package pruning

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const (
	day    = 24 * time.Hour
	origin = "https://git.example.invalid/acme/app" // only ever a name: nothing fetches from it
	bundle = "FROM scratch\nARG FLAVOUR=plain\nLABEL flavour=$FLAVOUR\nCOPY data /data\n"
)

// project is a checkout with one image, ci, whose key follows the file data.
type project struct {
	*testbed.Machine
	t *testing.T
}

// newProject takes the image's settings, as the inside of a YAML mapping.
func newProject(t *testing.T, settings string) project {
	t.Helper()
	p := project{testbed.NewMachine(t), t}
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "1500ms")
	p.Commit(testbed.Files{"imgkey.yaml": "images:\n  ci: {" + settings + "}\n", ".ci/docker/Dockerfile": bundle, ".ci/docker/data": "first"})
	p.Git("remote", "add", "origin", origin)
	return p
}

func data(content string) testbed.Files { return testbed.Files{".ci/docker/data": content} }

// build commits new data, and resolves the image for it.
func (p project) build(content string, args ...string) testbed.Image {
	p.t.Helper()
	p.Commit(data(content))
	return p.Imgkey(append([]string{"resolve", "--json"}, args...)...).Is("built")
}

func (p project) items(args ...string) (items []resolve.Item) {
	p.t.Helper()
	testbed.Check(p.t, json.Unmarshal([]byte(p.Imgkey(append(args, "--json")...).OK().Stdout), &items))
	return items
}

func (p project) item(items []resolve.Item, ref string) resolve.Item {
	p.t.Helper()
	i := slices.IndexFunc(items, func(item resolve.Item) bool { return item.Ref == ref })
	if i < 0 {
		p.t.Fatalf("%s is not among %+v", ref, items)
	}
	return items[i]
}

func (p project) stays(plan []resolve.Item, ref, reason string) {
	p.t.Helper()
	if item := p.item(plan, ref); item.Delete || !strings.Contains(item.Reason, reason) {
		p.t.Errorf("want it to stay for %q: %+v", reason, item)
	}
}

func (p project) goes(plan []resolve.Item, ref, reason string) {
	p.t.Helper()
	if item := p.item(plan, ref); !item.Delete || !strings.Contains(item.Reason, reason) {
		p.t.Errorf("want it to go for %q: %+v", reason, item)
	}
}

func freed(plan []resolve.Item) (bytes int64) {
	for _, item := range plan {
		if item.Delete {
			bytes += item.Frees
		}
	}
	return bytes
}

func bytesIn(t *testing.T, dir string) (bytes int64) {
	t.Helper()
	testbed.Check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			bytes += testbed.Must(entry.Info()).Size()
		}
		return err
	}))
	return bytes
}
