//go:build testbed

package maker_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// way is one way to make an image that holds the file `a`.
type way struct {
	files  testbed.Files
	setUp  func(*testing.T, *testbed.Machine)
	pushes bool
}

var (
	bundle     = testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY a /\n"}
	dockerfile = testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nWORKDIR /\nCOPY a /\n"}
)

func withDocker(t *testing.T, m *testbed.Machine) {
	t.Helper()
	m.With(testbed.SharedEngine(t))
}

func withBuildKit(_ *testing.T, m *testbed.Machine) { m.StartBuildKit() }

func TestEveryMaker(t *testing.T) {
	for name, w := range map[string]way{
		"the assembler":          {files: bundle, setUp: func(*testing.T, *testbed.Machine) {}},
		"the engine's BuildKit":  {files: dockerfile, setUp: withDocker},
		"a builder that exports": {files: dockerfile, setUp: withBuildKit},
		"a builder that pushes":  {files: dockerfile, setUp: withBuildKit, pushes: true},
		"buildctl":               {files: dockerfile, setUp: func(_ *testing.T, m *testbed.Machine) { m.WithBuildctl() }, pushes: true},
		"Podman":                 {files: dockerfile, setUp: func(_ *testing.T, m *testbed.Machine) { m.WithPodman(false) }},
		"a script": {setUp: withDocker, files: testbed.Files{
			".ci/docker/Dockerfile": bundle[".ci/docker/Dockerfile"], ".ci/docker/build.sh": "#!/bin/sh\nshift\ndocker build \"$@\" .",
		}},
	} {
		t.Run(name, func(t *testing.T) { checkMaker(t, w) })
	}
}

// checkMaker holds a maker to what the flow relies on.
func checkMaker(t *testing.T, w way) {
	t.Helper()
	ctx, log, host, m := t.Context(), ui.New(t.Output(), ui.Quiet), testbed.StartRegistry(t).Host, testbed.NewMachine(t)
	m.Write(w.files)
	m.Write(testbed.Files{".ci/docker/a": host})
	w.setUp(t, m)
	m.Become()
	p := testbed.Must(project.Open(t.Context(), project.Options{Dir: m.Dir, Registry: host, Log: log}))
	order := flow.Order{Target: testbed.Must(p.Targets(ctx, "ci"))[0]}
	client, dir := registry.New(registry.Options{Host: host, Log: log}), cachedir.Dir(m.Cache)
	subject := maker.Maker{
		Dir: dir, Engine: engine.Connect, Bases: &base.Finder{Engine: engine.Connect, Log: log}, Registry: client, BuilderPush: w.pushes,
		BuildKit: func() (*build.BuildKit, error) { return build.FindBuildKit(ctx, m.Dir) },
		Meta:     p.Meta, Retries: build.Retries{Attempts: 1, Timeout: time.Minute}, Log: log,
		Earlier: reuse.Finder{Branch: p.SideBranch, Local: func(target.Target) cache.Meta { return cache.Meta{} }, Log: log},
	}
	leavesNothing := func(when string) {
		t.Helper()
		left := testbed.Must(os.ReadDir(dir.Path(cachedir.Scratch)))
		images := m.Run("sh", "-c", "docker images || podman images").Stdout
		if tags := testbed.Must(client.Tags(ctx, order.Ref.Repo)); len(left)+len(tags) > 0 || strings.Contains(images, dir.ID()) || strings.Contains(images, host) {
			t.Errorf("%s it leaves the folders %v, the tags %v and the images:\n%s", when, left, tags, images)
		}
	}

	image := testbed.Must(subject.Make(ctx, order))
	if meta := image.Meta(); meta.Key != order.Key || meta.Built.IsZero() || len(order.Inputs.Diff(meta.Inputs)) > 0 {
		t.Errorf("its record is %+v", meta)
	}
	for how, opened := range map[string]artifact.Artifact{"as built": image, "packed": artifact.Read(testbed.Must(image.Open(ctx)))} {
		if got := flowtest.FilesOf(t, opened); got["a"] != host || len(got) != 1 || opened.Meta().Key != order.Key {
			t.Errorf("%s it holds %v", how, got)
		}
	}
	image.Close()
	leavesNothing("once closed,")

	stopped, stop := context.WithCancel(ctx)
	stop()
	if _, err := subject.Make(stopped, order); err == nil {
		t.Error("it builds after its context has ended")
	}
	m.Write(testbed.Files{".ci/docker/a": "edited after it was hashed"})
	if _, err := subject.Make(ctx, order); err == nil || !strings.Contains(err.Error(), "at rest") {
		t.Errorf("after an edit: %v", err)
	}
	leavesNothing("after a failure")
}
