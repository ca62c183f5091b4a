//go:build testbed

package fleet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// builder is a runner with an engine, whose Dockerfile has these steps on top of a shell.
func (f *fleet) builder(steps string) *testbed.Machine {
	m := f.patient("").With(testbed.SharedEngine(f.t))
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	m.Write(testbed.Files{".ci/docker/Dockerfile": "FROM " + f.registry.PushBusybox(f.t) + "\n" + steps + "\n"})
	return m
}

func (f *fleet) leftNothing(m *testbed.Machine) {
	f.t.Helper()
	equal(f.t, "tags", len(f.tags("")), 0)
	equal(f.t, "scratch files", len(filesUnder(m.Cache+"/tmp")), 0)
	equal(f.t, "local images", m.Imgkey("ls", "--json").OK().Stdout, "[]")
	lacks(f.t, m.Docker("images"), f.path)
	m.Imgkey("resolve", "--no-build").Exits(3)
}

func TestEachBuilderPublishesAndForceRunsAgain(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T, *testbed.Machine){
		"the engine": func(*testing.T, *testbed.Machine) {},
		"a remote buildx": func(_ *testing.T, m *testbed.Machine) {
			m.Setenv("DOCKER_HOST", "unix://"+m.Home+"/none")
			m.StartBuildKit()
		},
		"Docker 20.10": func(t *testing.T, m *testbed.Machine) {
			t.Helper()
			testbed.Check(t, os.RemoveAll(m.Home+"/.docker"))
			m.With(testbed.StartEngine(t, testbed.Docker20)).Setenv("PATH", filepath.Dir(testbed.Binary())+":/usr/bin:/bin")
		},
	}, func(t *testing.T, setUp func(*testing.T, *testbed.Machine)) {
		t.Helper()
		f := newFleet(t)
		m := f.builder("RUN cat /proc/sys/kernel/random/uuid >/ran # " + f.path + "\nCOPY payload /")
		setUp(t, m)
		resolve := func(payload string, flags ...string) (testbed.Image, string) {
			m.Write(testbed.Files{".ci/docker/payload": payload})
			image := m.Imgkey(append([]string{"resolve", "--json", "--network", "host"}, flags...)...).Is("built")
			f.holds(image, payload)
			return image, files(t, f.image(image.Digest))["ran"]
		}
		_, first := resolve("a")
		_, cached := resolve("b")
		equal(t, "the cached step's output", cached, first)
		forced, rerun := resolve("b", "--force")
		equal(t, "--force ran the step", rerun != first, true)
		equal(t, "the tag", f.digest(tagOf(forced)), forced.Digest)

		second := f.runner("").In(m.Dir)
		equal(t, "another machine's digest", second.Imgkey("resolve", "--json").Is("hit").Digest, forced.Digest)
		exports(t, second, "b")
	})
}

func TestTheEnginesImageIsPublishedAgainWithoutABuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.builder("COPY payload /")
	m.Write(testbed.Files{".ci/docker/payload": f.path})
	f.Inject(on(keyTagging, refuse(http.StatusInternalServerError, "UNKNOWN")))
	m.Imgkey("resolve", "--timeout", "5s").Exits(4, "the image is kept")
	f.Inject(nil)
	f.remove(m.Imgkey("resolve", "--json").Is("hit").Digest)
	image := m.Imgkey("resolve", "--json").Is("hit")
	f.holds(image, f.path)
	exports(t, m, f.path, "--offline")

	f.remove(image.Digest)
	m.Docker("rmi", image.Ref)
	f.holds(m.Imgkey("resolve", "--json").Is("built"), f.path)
}

func TestAFailedBuildRecordsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.builder("RUN echo answer $((6*7)); false")
	equal(t, "the answer", m.Imgkey("resolve", "--network", "host").Exits(1, "answer 42").Stdout, "")
	f.leftNothing(m)
}

func TestCtrlCStopsTheBuildAndLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	step := newGate() // The step holds a request open for as long as it lives.
	gone := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		step.hold(w, r, http.NotFoundHandler())
		close(gone)
	}))
	t.Cleanup(func() { step.open(); server.Close() })
	m := f.builder("RUN wget -q " + server.URL)
	j := start(t, m, "resolve", "--network", "host")
	j.stopsAt(step)
	testbed.Check(t, j.process.Process.Signal(os.Interrupt))
	j.result().Exits(1, "interrupted")
	<-gone
	f.leftNothing(m)
}

func TestSecretsStayOutOfLogsAndImages(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	secret := "secret-" + f.path[1:] + "-value"
	m := f.builder("RUN --mount=type=secret,id=file --mount=type=secret,id=env cat /run/secrets/file /run/secrets/env | wc -c >/length")
	m.Commit(nil)
	m.Git("remote", "add", "origin", "https://user:"+secret+"@git.example.invalid/acme/app.git")
	testbed.Write(t, m.Home, testbed.Files{"token": secret})
	m.Setenv("TOKEN", secret)
	result := m.Imgkey("resolve", "--json", "--verbose", "--network", "host", "--secret", "id=file,src="+m.Home+"/token", "--secret", "id=env,env=TOKEN")
	image := f.image(result.Is("built").Digest)
	content := files(t, image)
	equal(t, "the bytes that the step read", strings.TrimSpace(content["length"]), fmt.Sprint(2*len(secret)))
	everything := []string{result.Stdout, result.Stderr, string(testbed.Must(image.RawManifest())), string(testbed.Must(image.RawConfigFile())), fmt.Sprint(content)}
	for _, path := range filesUnder(m.Cache) {
		everything = append(everything, testbed.Read(t, path))
	}
	for _, text := range everything {
		lacks(t, text, secret)
	}
	m.Imgkey("resolve", "--json").Is("hit")
}
