//go:build testbed

package compat_test

import (
	"fmt"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// basicConfig takes the folder of a git source.
const basicConfig = `
sources:
  lib: {git: %s, ref: main}
images:
  ci: {layers: delta, tags: ['{{.Commit}}'], contexts: {lib: 'source:lib'}}
  both: {context: both, platforms: [linux/amd64, linux/arm64]}
`

// TestWhatEachReleaseStoredOpensWhole covers what all releases store: images, deltas, the cache folder and the lock.
func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.commit, func(t *testing.T) {
			t.Parallel()
			testWhatWasStored(t, r)
		})
	}
}

func testWhatWasStored(t *testing.T, r *release) {
	t.Helper()
	upstream := testbed.NewMachine(t)
	upstream.Commit(testbed.Files{"lib": "source"})
	p := newProject(t, r)
	p.With(testbed.SharedEngine(t))
	p.Write(testbed.Files{
		"imgkey.yaml":           fmt.Sprintf(basicConfig, upstream.Dir),
		".ci/docker/Dockerfile": "FROM " + p.registry.PushBusybox(t) + "\nCOPY --from=lib lib /\nCOPY version /\n",
		".ci/docker/version":    "1",
		"both/Dockerfile":       "FROM scratch\nCOPY a /\n",
		"both/a":                "a",
	})
	p.Old("lock").OK()
	p.Commit(nil)
	first := p.Old("resolve", "--json", "ci").Is("built")
	p.Old("resolve", "--json", "--no-push", "both").Is("built")
	lock := testbed.Read(t, p.Dir, "imgkey.lock")

	answersTheSame(t, p.Machine, p.old,
		"key --json",
		"plan --json",
		"explain ci --raw",
		"resolve --json ci",
		"resolve --json --offline --no-build",
	)
	p.knowsAllThatIsStored()
	p.Imgkey("lock").OK()
	testbed.Equal(t, "the lock", testbed.Read(t, p.Dir, "imgkey.lock"), lock)

	// The first release took any word for the value of a flag for docker.
	p.Imgkey("run", "ci", "--network", "none", "--label", "--lazzy", "--", "cat", "/version").OK().Prints("1")

	// The first release filed a pulled image under the key of the checkout that asked.
	p.Commit(testbed.Files{".ci/docker/version": "2"})
	p.Old("pull", first.Ref).OK()
	second := p.Imgkey("resolve", "--json", "ci").
		Exits(0, "version changed", "on top of the previous image").
		Is("built")
	version := p.Docker("run", "--rm", "--network", "none", second.Ref, "cat", "/version")
	testbed.Equal(t, "the version in the new key's image", version, "2")

	p.Imgkey("resolve", "--json", "both").Exits(0, "taking a copy").Is("hit")
	p.Imgkey("prune", "--remote", "--keep-refs", "main", "--yes").Exits(0, "deleted 1")
	p.Run("crane", "manifest", first.Ref).Exits(1)
}
