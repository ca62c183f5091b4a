//go:build testbed

package misses_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"

	"github.com/imgkey/imgkey/internal/testbed"
)

var stamped = "FROM BASE\n" + stamp("stamp") + "COPY v /v\n"

func TestEveryBuilderReusesStepsStagesAndMounts(t *testing.T) {
	dockerfile := "FROM BASE AS tools\n" + stamp("tool") + "COPY v /v\nFROM BASE\n" + stamp("stamp") + "COPY --from=tools /tool /v /\n" + counting
	for name, c := range map[string]struct {
		builder  builder
		settings string
	}{
		"Docker 26":          {engine(testbed.Docker26), ""},
		"containerd's store": {engine(testbed.Docker26Containerd), "lazy: true"},
		"Docker 20.10":       {engine(testbed.Docker20), "compression: gzip"},
		"buildx":             {buildx, ""},
		"buildctl":           {buildctl, "layers: delta"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTeam(t, c.builder, "build-cache: all, "+c.settings, dockerfile)
			first := p.next("a").has(t, "seen", "")
			reused := []string{"stamp", "tool"}
			if name == "Docker 20.10" { // It takes no earlier stage.
				reused = reused[:1]
			}
			p.next("b").reuses(t, first, reused...).has(t, "seen", "a").says(t, "imgkey: warning", 0)
			last := p.runner()
			p.commit("c")
			p.build(last).reuses(t, first, reused...).has(t, "seen", "a b")
			p.build(last, "--force").reran(t, first, "stamp").reran(t, first, "tool").has(t, "seen", "a b c")
		})
	}
}

func TestTheDefaultPublishesOnlyTheImage(t *testing.T) {
	p := newTeam(t, engine(testbed.Docker26), "lazy: true", stamped+counting)
	first := p.next("a")
	p.next("b").reuses(t, first, "stamp").has(t, "seen", "").says(t, "1 of 4 steps reused", 1)
	p.next("c", "--build-cache", "off").reran(t, first, "stamp")
	testbed.Equal(t, "build caches", len(p.cacheTags()), 0)
}

func TestADeltaSharesItsStepsOnlyWhenAsked(t *testing.T) {
	p := newTeam(t, buildctl, "layers: delta", stamped)
	first := p.next("a")
	p.next("b").reran(t, first, "stamp")
	testbed.Equal(t, "build caches", len(p.cacheTags()), 0)
	asked := p.next("c", "--build-cache", "steps")
	p.next("d", "--build-cache", "steps").reuses(t, asked, "stamp")
}

func TestAnImageIsAsOldAsItsOldestStep(t *testing.T) {
	p := newTeam(t, buildctl, "", stamped)
	first := p.next("a")
	time.Sleep(time.Second)
	since := time.Now()
	second := p.next("b").reuses(t, first, "stamp")
	younger := func() string { return time.Since(since).String() }
	p.Imgkey("plan", "--max-age", younger()).OK().Prints("due for a refresh")
	kept := p.runner()
	p.commit("c")
	p.build(kept).reuses(t, second, "stamp")
	p.commit("d")
	fresh := p.build(kept, "--max-age", younger()).reran(t, first, "stamp")
	p.commit("e")
	p.build(kept, "--max-age", "1h").reuses(t, fresh, "stamp")
}

func TestNoStepOfARolledBackBuildComesBack(t *testing.T) {
	p := newTeam(t, engine(testbed.Docker26), "", stamped)
	m := p.runner()
	good := p.build(m)
	bad := p.build(m, "--force")
	p.commit("on the bad steps")
	p.build(m).reuses(t, bad, "stamp")

	m.Imgkey("rollback", "--at", "HEAD~").Exits(0, "the next resolve builds it")
	p.build(m).reran(t, bad, "stamp")
	p.commit("the next edit")
	p.build(m).reran(t, bad, "stamp")
	testbed.Equal(t, "the restored stamp", m.Sh("crane export $(imgkey resolve --at HEAD~2) - | tar -xO stamp")+"\n", good.files["stamp"])
}

func TestPartsParentsAndTiersReuseSteps(t *testing.T) {
	p := newTeam(t, buildctl, "", "FROM --platform=linux/amd64 BASE AS stamps\n"+stamp("stamp")+"COPY v /v\nFROM parent\nCOPY --from=stamps /stamp /v /\n")
	p.Commit(files{"imgkey.yaml": `defaults: {network: none, platforms: [linux/amd64, linux/arm64]}
images:
  parent: {dockerfile-inline: "FROM scratch\nCOPY Dockerfile /"}
  ci: {build-cache: all, contexts: {parent: "image:parent"}}`})
	first := p.next("a")
	p.next("b").reuses(t, first, "stamp")
	p.proxy.Requests()
	p.next("c", "--registry", p.proxy.Host+"/fork", "--read-from", p.proxy.Host+"/team").reuses(t, first, "stamp")
	for _, request := range p.proxy.Requests() {
		if strings.Contains(request, " /v2/team/") && !strings.HasPrefix(request, "GET") && !strings.HasPrefix(request, "HEAD") {
			t.Errorf("a tier was sent %s", request)
		}
	}
}

func TestADamagedCacheCostsOnlyTime(t *testing.T) {
	for name, builder := range map[string]builder{"Docker 26": engine(testbed.Docker26), "containerd's store": engine(testbed.Docker26Containerd), "buildctl": buildctl} {
		t.Run(name, func(t *testing.T) {
			p := newTeam(t, builder, "build-cache: all", "FROM BASE\nCOPY Dockerfile /\n"+stamp("stamp")+counting)
			first := p.next("a")
			layers := testbed.Must(testbed.Must(crane.Pull(first.ref)).Manifest()).Layers
			p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				isBase := strings.HasSuffix(r.URL.Path, layers[0].Digest.Hex)
				fromBuilder := !strings.HasPrefix(r.UserAgent(), "imgkey") && !strings.HasPrefix(r.UserAgent(), "go-containerregistry")
				for _, layer := range layers {
					if r.Method == http.MethodGet && fromBuilder && !isBase && strings.HasSuffix(r.URL.Path, layer.Digest.Hex) {
						http.NotFound(w, r)
						return
					}
				}
				next.ServeHTTP(w, r)
			})
			p.next("b").reran(t, first, "stamp").has(t, "v", "b")

			p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.Contains(r.URL.Path, "/manifests/cache-") {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				next.ServeHTTP(w, r)
			})
			p.next("c").has(t, "v", "c").says(t, "is not kept", 1)
		})
	}
}

func TestPodmanSaysWhatItCannotReuse(t *testing.T) {
	p := newTeam(t, buildctl, "build-cache: all", stamped+counting)
	p.next("a")
	p.builder = func(_ *testing.T, m *testbed.Machine) {
		m.WithPodman(false)
		m.Setenv("TMPDIR", t.TempDir()) // Its cache mounts are there.
		m.Trust(p.registry)
		m.Trust(&testbed.Registry{Host: p.proxy.Host})
	}
	m := p.runner()
	p.commit("b")
	own := p.build(m).says(t, "Podman cannot take steps", 1).has(t, "seen", "a")
	p.commit("c")
	p.build(m).reuses(t, own, "stamp")
	p.build(m, "--force").reran(t, own, "stamp")
}
