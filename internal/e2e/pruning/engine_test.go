//go:build testbed

package pruning

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestEngine(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.With(testbed.StartEngine(t, testbed.Docker26))
	has := func(ref string) bool { return p.Run("docker", "image", "inspect", ref).Code == 0 }
	build := func(letter string, args ...string) string { return p.build(strings.Repeat(letter, 5000), args...).Ref }
	unused, contained, retagged, removed := build("a"), build("b"), build("c"), build("d")
	current := build("f")
	p.Docker("create", "--network", "none", contained, "/data")
	p.Docker("tag", retagged, "mine:1")
	p.Docker("tag", current, "imgkey-build:another-cache")
	p.Docker("rmi", removed)

	p.Imgkey("verify").Exits(1, "1 of 5")
	if item := p.item(p.items("ls"), unused); item.Place != "engine" || item.Frees != 5000 {
		t.Errorf("its one layer is its own, though the others are of one size with it: %+v", item)
	}
	plan := p.items("prune", "--yes", "--keep-refs", "main")
	p.stays(plan, contained, "a container uses it")
	if frees := p.item(plan, retagged).Frees; frees != 0 {
		t.Errorf("someone's own tag holds the image, but the plan frees %d bytes", frees)
	}
	for ref, want := range map[string]bool{
		unused: false, retagged: false, contained: true, current: true, "mine:1": true, "imgkey-build:another-cache": true,
	} {
		if has(ref) != want {
			t.Errorf("%s: want it to stay: %t", ref, want)
		}
	}
	p.Imgkey("verify").Exits(0, "2 checked")

	p.Write(testbed.Files{".ci/docker/Dockerfile": "FROM " + testbed.StartRegistry(t).PushBusybox(t) + "\nCOPY data /\nRUN cp /data /copy\n"})
	first := build("g", "--network", "none")
	build("h", "--network", "none")
	if item := p.item(p.items("ls"), first); item.Frees != 10_000 || item.Size < 100_000 {
		t.Errorf("its base is shared, and its two layers are not: %+v", item)
	}
	records := func() int { return strings.Count(p.Docker("buildx", "du", "--verbose"), "ID:") }
	before := records()
	p.Imgkey("prune", "--yes", "--keep-refs", "main", "--build-cache", "lots").Exits(2, "a size")
	p.Imgkey("prune", "--build-cache", "1").Exits(0, "BuildKit's own cache holds")
	if records() != before {
		t.Error("the build cache was trimmed without --yes")
	}
	plan = p.items("prune", "--yes", "--build-cache", "1")
	p.stays(plan, first, "within the limits")
	p.Imgkey("prune", "--yes", "--keep-refs", "main", "--build-cache", "1").OK()
	if records() >= before || slices.Contains(strings.Fields(p.Docker("images", "--format", "{{.Repository}}:{{.Tag}}")), first) {
		t.Errorf("want %s gone and the build cache trimmed:\n%s", first, p.Docker("buildx", "du"))
	}
}

func TestPulledImagesAndLeavingsGoFromEveryEngine(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]testbed.EngineKind{"26": testbed.Docker26, "containerd": testbed.Docker26Containerd, "20": testbed.Docker20} {
		t.Run(name, func(t *testing.T) {
			h := newHosted(t, "compression: gzip")
			old := h.build("a").Ref
			current := h.build("b").Ref
			h.With(testbed.StartEngine(t, kind))
			h.Imgkey("pull", "--at", "HEAD~1").OK()
			h.Imgkey("pull").OK()
			running := testbed.Must(scratch.New(h.Cache + "/tmp"))
			defer running.Remove()
			builds := "imgkey-build:" + hashing.Key(hashing.Text(testbed.Must(os.Hostname()) + h.Cache)).Hex()[:8] + "-"
			h.Docker("tag", old, builds+"killed")
			h.Docker("tag", current, builds+filepath.Base(running.Path))

			plan := h.items("prune", "--yes", "--keep-last", "1")
			h.goes(plan, old, "no rule")
			h.goes(plan, builds+"killed", "killed")
			left := h.Docker("images", "--all", "--format", "{{.ID}} {{.Repository}}:{{.Tag}}")
			ids := slices.Compact(strings.Fields(h.Docker("images", "--all", "--quiet")))
			if len(ids) != 1 || freed(plan) == 0 || !strings.Contains(left, current) || !strings.Contains(left, filepath.Base(running.Path)) {
				t.Errorf("the plan frees %d bytes, and leaves:\n%s", freed(plan), left)
			}
		})
	}
}
