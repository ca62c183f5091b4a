//go:build testbed

package model_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// forReal runs the command on git, an engine for each machine, and a registry.
type forReal struct {
	t        *testing.T
	address  string
	machines map[string]*testbed.Machine
}

func newForReal(t *testing.T) func([]*checkout) world {
	t.Helper()
	return func(checkouts []*checkout) world {
		w := &forReal{t, testbed.StartRegistry(t).Host, map[string]*testbed.Machine{}}
		for _, c := range checkouts {
			if w.machines[c.machine] == nil {
				m := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26))
				m.Setenv("IMGKEY_REGISTRY", w.address+"/main")
				m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
				m.Commit(testbed.Files{".gitignore": ".env\n"})
				m.Git("remote", "add", "origin", "https://example.invalid/repo")
				w.machines[c.machine] = m
			}
			w.in(c).Write(testbed.Files{
				"imgkey.yaml":           "images: {ci: {layers: delta, network: none, test: [/bin/busybox, sh, -c, '! /bin/busybox grep -q " + broken + " /code'], run: {flags: ['-v=/bin/busybox:/bin/busybox']}, tags: ['" + c.project + "-{{.Branch}}']}}",
				".ci/docker/Dockerfile": "FROM scratch\nWORKDIR /\nCOPY files /\n",
			})
			w.sync(c, true)
		}
		return w
	}
}

func (w *forReal) host() string { return w.address }

func (w *forReal) in(c *checkout) *testbed.Machine {
	m := w.machines[c.machine]
	return m.In(m.Dir + "/" + c.project)
}

func (w *forReal) sync(c *checkout, commit bool) {
	m := w.in(c)
	testbed.Check(w.t, os.RemoveAll(m.Dir+"/.ci/docker/files"))
	testbed.Write(w.t, m.Dir+"/.ci/docker/files", testbed.Files(c.files))
	if commit {
		m.Sh("git checkout -q -B " + c.branch + " && git add . && git commit -q --allow-empty -m step -- .")
	}
}

func (w *forReal) key(c *checkout) hashing.Key {
	return hashing.Key(w.in(c).Imgkey("key", "--json").Images()[0].Key)
}

func (w *forReal) resolve(c *checkout, o options) string {
	args := []string{"resolve", "--registry", w.address + "/" + o.registry, fmt.Sprint("--force=", o.force), fmt.Sprint("--no-push=", o.noPush), fmt.Sprint("--offline=", o.offline)}
	if o.ages {
		args = append(args, "--max-age=1ms")
	}
	if o.tiered {
		args = append(args, "--read-from", w.address+"/main")
	}
	result := w.in(c).Imgkey(args...)
	if strings.Contains(c.files["code"], broken) {
		return result.Exits(1, "its test failed").Stdout
	}
	return result.OK().Stdout
}

func (w *forReal) rollback(c *checkout) { w.in(c).Imgkey("rollback") } // There is often nothing to go back to.

func (w *forReal) promote(c *checkout) {
	orMiss(w.in(c).Imgkey("promote", "--force", "--to", w.address+"/other"))
}

// orMiss checks a command that needs an image which may not exist.
func orMiss(result testbed.Result) bool { return result.Code != 3 && result.OK().Code == 0 }

func (w *forReal) pull(c *checkout, ref string) {
	orMiss(w.in(c).Imgkey(append([]string{"pull"}, strings.Fields(ref)...)...))
}

func (w *forReal) carry(from, to *checkout) {
	if archive := w.t.TempDir() + "/image.tar"; orMiss(w.in(from).Imgkey("export", "--format", "oci", "-o", archive)) {
		w.in(to).Imgkey("import", archive).OK()
	}
}

func (w *forReal) prune(c *checkout) {
	w.in(c).Imgkey("prune", "--remote", "--keep-refs", "HEAD", "--yes").OK()
	w.in(c).Imgkey("prune", "--keep-refs", "HEAD", "--yes").OK()
}

func TestSequencesForReal(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			testbed.Check(t, newModel(t, seed, newForReal(t)).run(40))
		})
	}
}
