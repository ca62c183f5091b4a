//go:build testbed

// Package misses_test checks what a miss on an empty runner reuses, on every kind of builder.
package misses_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type files = testbed.Files

// stamp is a step that writes another text each time that it runs.
func stamp(file string) string { return "RUN cat /proc/sys/kernel/random/uuid >/" + file + "\n" }

// counting lists in /seen what earlier builds have left in its cache mount. It fails or hangs if `v` says so.
const counting = "COPY v /v\nRUN --mount=type=cache,target=/c echo -n $(ls /c) >/seen; touch /c/$(cat /v); " +
	"case $(cat /v) in fails) exit 1 ;; hangs) echo hanging; sleep 600 ;; esac\n"

// A builder gives a new machine something to build with.
type builder func(*testing.T, *testbed.Machine)

func engine(kind testbed.EngineKind) builder {
	return func(t *testing.T, m *testbed.Machine) {
		t.Helper()
		m.With(testbed.StartEngine(t, kind))
	}
}

func buildx(_ *testing.T, m *testbed.Machine) { m.StartBuildKit() }

func buildctl(_ *testing.T, m *testbed.Machine) { m.WithBuildctl() }

// team is a checkout, and the registry that all of its runners share.
type team struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	proxy    *testbed.Proxy
	builder  builder
}

// newTeam commits a Dockerfile in which BASE stands for a small image, and the settings of its image.
func newTeam(t *testing.T, builder builder, settings, dockerfile string) team {
	t.Helper()
	t.Parallel()
	registry := testbed.StartRegistry(t)
	p := team{Machine: testbed.NewMachine(t), t: t, registry: registry, proxy: testbed.StartProxy(t, registry), builder: builder}
	p.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/team")
	p.Commit(files{
		"imgkey.yaml":           "images: {ci: {network: none, " + settings + "}}",
		".ci/docker/Dockerfile": strings.ReplaceAll(dockerfile, "BASE", registry.PushBusybox(t)),
		".ci/docker/v":          "first",
	})
	return p
}

// runner returns a machine with an empty cache folder and an empty builder.
func (p team) runner() *testbed.Machine {
	m := testbed.NewMachine(p.t).In(p.Dir)
	m.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/team")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	p.builder(p.t, m)
	return m
}

func (p team) commit(v string) { p.Commit(files{".ci/docker/v": v}) }

// image is the files of one that has just been built, and what its build said.
type image struct {
	files
	ref, log string
}

func (p team) build(m *testbed.Machine, flags ...string) image {
	p.t.Helper()
	result := m.Imgkey(append([]string{"resolve", "--json", "ci"}, flags...)...)
	ref := result.Is("built").Ref
	return image{files: testbed.FilesIn(p.t, testbed.Must(crane.Pull(ref))), ref: ref, log: result.Stderr}
}

// next commits an edit, and builds it on an empty runner.
func (p team) next(v string, flags ...string) image {
	p.t.Helper()
	p.commit(v)
	return p.build(p.runner(), flags...)
}

func (p team) cacheTags() []string {
	var tags []string
	for _, tag := range testbed.Must(crane.ListTags(p.proxy.Host + "/team/ci")) {
		if cache.ParseTag(tag).Kind == cache.CacheTag {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (i image) has(t *testing.T, file, want string) image {
	t.Helper()
	if got := i.files[file]; got != want {
		t.Errorf("%s is %q, want %q\n%s", file, got, want, i.log)
	}
	return i
}

func (i image) reuses(t *testing.T, earlier image, stamps ...string) image {
	t.Helper()
	for _, file := range stamps {
		i.has(t, file, earlier.files[file])
	}
	return i
}

func (i image) reran(t *testing.T, earlier image, file string) image {
	t.Helper()
	if i.files[file] == earlier.files[file] {
		t.Errorf("the step of %s did not run again\n%s", file, i.log)
	}
	return i
}

func (i image) says(t *testing.T, phrase string, times int) image {
	t.Helper()
	if got := strings.Count(i.log, phrase); got != times {
		t.Errorf("%q is there %d times, want %d\n%s", phrase, got, times, i.log)
	}
	return i
}
