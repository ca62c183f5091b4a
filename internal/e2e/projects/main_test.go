//go:build testbed

// Package projects_test covers projects as they are: other tools' files, other engines, and a machine for each platform.
package projects_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// project is a checkout on a machine that has no engine yet. In its files, BASE stands for a busybox image.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
}

func newProject(t *testing.T, files testbed.Files) project {
	t.Helper()
	p := project{testbed.NewMachine(t), t, testbed.StartRegistry(t)}
	base, files := p.registry.PushBusybox(t), maps.Clone(files)
	for name := range files {
		files[name] = strings.ReplaceAll(files[name], "BASE", base)
	}
	p.Commit(files)
	p.Setenv("IMGKEY_REGISTRY", p.registry.Host+"/team")
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return p
}

// other returns a clone on another machine.
func (p project) other() *testbed.Machine {
	m := testbed.NewMachine(p.t)
	m.Git("clone", "--quiet", p.Dir, ".")
	m.Setenv("IMGKEY_REGISTRY", p.registry.Host+"/team")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return m
}

func (p project) keys(flags ...string) map[string]string {
	p.t.Helper()
	keys := map[string]string{}
	for _, image := range p.Imgkey(append([]string{"key", "--json"}, flags...)...).Images() {
		keys[image.Name] = image.Key
	}
	return keys
}

// changedBy returns the images whose keys an edit changes, and undoes it.
func (p project) changedBy(edit testbed.Files) (names string) {
	p.t.Helper()
	before := p.keys()
	p.Write(edit)
	after := p.keys()
	if committed := p.keys("--at", "HEAD"); !maps.Equal(committed, before) {
		p.t.Errorf("the commit has the keys %v, and its checkout %v", committed, before)
	}
	p.Git("checkout", ".")
	maps.DeleteFunc(after, func(name, key string) bool { return before[name] == key })
	return strings.Join(slices.Sorted(maps.Keys(after)), " ")
}

// sameAs checks an image against another tool's build of it, in files and config.
func (p project) sameAs(name, theirs string) {
	p.t.Helper()
	ref := p.registry.Host + "/theirs:" + name
	p.Docker("tag", theirs, ref)
	p.Docker("push", ref)
	differences := regexp.MustCompile(`(?m)^config +Label com\.docker\.compose\..*\n?`).ReplaceAllString(p.Output("imgkey", "diff", name, ref), "")
	testbed.Equal(p.t, "what differs in "+name, differences, "")
}
