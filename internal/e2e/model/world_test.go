//go:build testbed

package model_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
)

// image is the name of both projects' images, so that they share one repository. A dev container's file describes it,
// since that can read a variable.
const image = "devcontainer"

// broken is in code that fails its image's test.
const broken = "broken"

// stampStage takes the base. Its first step tells each run of it from any other, and its second leaves the checkout's
// files in a cache mount.
const stampStage = `FROM --platform=linux/amd64 %s AS stamp
RUN cat /proc/sys/kernel/random/uuid >/stamp
RUN --mount=type=cache,target=/cache --mount=source=files,target=/files cat /files/code /files/.e* >>/cache/seen || true
`

// The registries, as paths below the world's host.
const (
	mainRegistry  = "main"
	otherRegistry = "other"
)

// checkout is one project on one machine.
type checkout struct {
	*testbed.Machine
	machine, project string
	committed, files testbed.Files
	variable         string // what its shell has as V
	lazy             bool
}

func (c *checkout) String() string { return c.project + " on the " + c.machine }

// hasParts is true of the project that is built for two platforms.
func (c *checkout) hasParts() bool { return c.project == "api" }

func (c *checkout) isClean() bool { return c.variable == "" && maps.Equal(c.files, c.committed) }

// world is the machines and registries of one sequence, and what must be true of them.
type world struct {
	t         *testing.T
	binary    string
	random    *rand.Rand
	proxy     *testbed.Proxy
	host      string // the registry's own, past the proxy
	base      string // empty with no engines
	checkouts []*checkout
	log       []string
	expected
}

func newWorld(t *testing.T, binary string, seed uint64, engines bool) *world {
	t.Helper()
	registry := testbed.StartRegistry(t)
	w := &world{
		t:      t,
		binary: binary,
		random: rand.New(rand.NewPCG(seed, 0)),
		proxy:  testbed.StartProxy(t, registry),
		host:   registry.Host,
		expected: expected{
			puller:  testbed.Must(remote.NewPuller()),
			filesOf: map[hashing.Key]testbed.Files{},
			private: map[hashing.Key]bool{},
			secrets: map[string]bool{},
			theirs:  map[place]string{},
			kept:    map[place]string{},
			before:  map[hashing.Key]string{},
			unsure:  map[hashing.Key]bool{},
			undone:  map[string]string{},
			seen:    map[string]*published{},
		},
	}
	if engines {
		w.base = registry.PushBusybox(t)
	}
	for _, machine := range []string{"laptop", "runner"} {
		m := testbed.NewMachine(t)
		if engines {
			m.With(testbed.StartEngine(t, testbed.Docker26))
		}
		m.Setenv("IMGKEY_REGISTRY", w.proxy.Host+"/"+mainRegistry)
		m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
		m.Commit(testbed.Files{".gitignore": ".env\n", "api/": "", "web/": ""})
		m.Git("remote", "add", "origin", "https://example.invalid/repo")
		for _, project := range []string{"api", "web"} {
			// The ballast keeps an edit small enough for a delta.
			files := testbed.Files{"project": project, "code": "first", "ballast": strings.Repeat("x", 4000)}
			c := &checkout{Machine: m.In(m.Dir + "/" + project), machine: machine, project: project, files: files}
			w.checkouts = append(w.checkouts, c)
			w.commit(c)
		}
	}
	return w
}

func (w *world) hasEngines() bool { return w.base != "" }

// write puts a checkout's files and config on disk.
func (w *world) write(c *checkout) {
	settings := fmt.Sprintf("layers: delta, lazy: %t, tags: ['%s-{{.Branch}}']", c.lazy, c.project)
	defaults := "network: none"
	if c.hasParts() {
		defaults += ", platforms: [linux/amd64, linux/arm64]"
	}
	dockerfile := "FROM scratch\nARG V\nENV V=$V\nCOPY files /\n"
	child := ""
	if w.hasEngines() {
		dockerfile = fmt.Sprintf(stampStage, w.base) + dockerfile + "COPY --from=stamp /stamp /\n"
		settings += ", build-cache: all"
		settings += ", test: [/bin/busybox, sh, -c, '! /bin/busybox grep -q " + broken + " /code']" +
			", run: {flags: ['-v=/bin/busybox:/bin/busybox']}"
		child = ", child: {context: child, contexts: {parent: 'image:" + image + "'}}"
	}
	testbed.Check(w.t, os.RemoveAll(c.Dir+"/files"))
	testbed.Write(w.t, c.Dir+"/files", c.files)
	c.Write(testbed.Files{
		"imgkey.yaml": fmt.Sprintf("devcontainer: .devcontainer.json\ndefaults: {%s}\nimages: {%s: {%s}%s}",
			defaults, image, settings, child),
		".devcontainer.json": `{"build": {"dockerfile": "Dockerfile", "args": {"V": "${localEnv:V:default}"}}}`,
		"Dockerfile":         dockerfile,
		"child/Dockerfile":   "FROM parent\nENV CHILD=1\n",
	})
}

func (w *world) commit(c *checkout) {
	c.committed = maps.Clone(c.files)
	delete(c.committed, ".env")
	w.write(c)
	c.Sh("git add . && git commit -q --allow-empty -m step -- .")
}

// command runs imgkey in a checkout's shell.
func (w *world) command(c *checkout, args ...string) *testbed.Process {
	m := c.In(c.Dir)
	if c.variable != "" {
		m.Setenv("V", c.variable)
	}
	return m.Start(w.binary, args...)
}

func (w *world) imgkey(c *checkout, args ...string) testbed.Result {
	w.say(c, "imgkey %s", strings.Join(args, " "))
	return w.command(c, args...).Result()
}

func (w *world) key(c *checkout) hashing.Key {
	return hashing.Key(w.command(c, "key", "--json", image).Result().Images()[0].Key)
}

func (w *world) say(c *checkout, format string, args ...any) {
	w.log = append(w.log, c.String()+": "+fmt.Sprintf(format, args...))
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// maybeCut sometimes starts a command and kills it at a random write, which the registry still takes. It reports
// whether it did.
func (w *world) maybeCut(c *checkout, args ...string) (bool, error) {
	if !w.oneIn(3) {
		return false, nil
	}
	var writesLeft atomic.Int32
	writesLeft.Store(1 + w.random.Int32N(8))
	w.say(c, "imgkey %s, killed at write %d", strings.Join(args, " "), writesLeft.Load())
	started := make(chan *testbed.Process, 1)
	w.proxy.Inject(func(answer http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(answer, r)
		isWrite := r.Method == http.MethodPut || r.Method == http.MethodDelete
		ofManifest := strings.Contains(r.URL.Path, "/manifests/") && !strings.Contains(r.URL.Path, "/lease-")
		if isWrite && ofManifest && writesLeft.Add(-1) == 0 {
			_ = (<-started).Process.Kill()
		}
	})
	process := w.command(c, args...)
	started <- process
	process.Result()
	w.proxy.Inject(nil)
	return true, w.checkEveryTag()
}

// run takes some steps, and returns the first fault with the steps that led to it.
func (w *world) run(steps int) error {
	for range steps {
		i := w.random.IntN(len(w.checkouts))
		err := w.pickStep()(w.checkouts[i])
		if err == nil {
			err = w.check()
		}
		if err != nil {
			return fmt.Errorf("%w, after:\n%s", err, strings.Join(w.log, "\n"))
		}
	}
	return nil
}

// twin returns the same project on the other machine.
func (w *world) twin(c *checkout) *checkout {
	for _, other := range w.checkouts {
		if other.project == c.project && other != c {
			return other
		}
	}
	return nil
}
