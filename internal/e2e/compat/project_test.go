//go:build testbed

package compat_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// project is a checkout on a machine that has run a release, and now runs this code.
type project struct {
	*testbed.Machine
	t        *testing.T
	old      string // the release's binary
	registry *testbed.Registry
	proxy    *testbed.Proxy // before the registry
}

// newProject returns an empty project on a machine with no engine.
func newProject(t *testing.T, r *release) project {
	t.Helper()
	registry := testbed.StartRegistry(t)
	p := project{
		Machine:  testbed.NewMachine(t),
		t:        t,
		old:      r.binary(t),
		registry: registry,
		proxy:    testbed.StartProxy(t, registry),
	}
	p.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/team")
	return p
}

// Old runs the release, whatever its exit code.
func (p project) Old(args ...string) testbed.Result {
	p.t.Helper()
	return p.Run(p.old, args...)
}

// otherMachine returns the same checkout and registry, on a machine with an empty cache and no engine.
func (p project) otherMachine() project {
	p.t.Helper()
	p.Machine = testbed.NewMachine(p.t).In(p.Dir)
	p.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/team")
	return p
}

// ref returns the reference of a tag of the image ci.
func (p project) ref(tag string) string {
	return p.registry.Host + "/team/ci:" + tag
}

// tagsAre checks that each tag of the image ci names the digest.
func (p project) tagsAre(digest string, tags ...string) {
	p.t.Helper()
	for _, tag := range tags {
		testbed.Equal(p.t, "the digest of "+tag, p.Output("crane", "digest", p.ref(tag)), digest)
	}
}

// countTags returns how many tags of the image ci start with prefix.
func (p project) countTags(prefix string) int {
	p.t.Helper()
	count := 0
	for tag := range strings.FieldsSeq(p.Output("crane", "ls", p.registry.Host+"/team/ci")) {
		if strings.HasPrefix(tag, prefix) {
			count++
		}
	}
	return count
}

// knowsAllThatIsStored checks that this code finds the cache folder and the registry whole, and that it lists and
// would prune the same as the release.
func (p project) knowsAllThatIsStored() {
	p.t.Helper()
	p.Imgkey("verify").Exits(0, "none broken")
	p.Imgkey("verify", "--remote").Exits(0, "none broken")
	answersTheSame(p.t, p.Machine, p.old,
		"ls --json",
		"ls --remote --json",
		"verify --json",
		"verify --remote --json",
		"prune --keep-refs main --json",
		"prune --remote --keep-refs main --json",
	)
}
