//go:build testbed

package fleet

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestASecondMachineHitsWithHeadsAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	built := f.publish("a")
	f.holds(built, "a")
	writes := slices.DeleteFunc(f.Requests(), func(line string) bool { return !strings.HasPrefix(line, "PUT ") || strings.Contains(line, "/lease-") })
	contains(t, writes[len(writes)-1], tagOf(built))

	second := f.runner("a")
	equal(t, "the answer", second.Imgkey("resolve").OK().Stdout, built.Ref)
	head := "HEAD /v2/" + f.path + "/ci/manifests/"
	checked := strings.Replace(tagOf(built), "key-", "checked-", 1)
	want := []string{head + checked, head + tagOf(built), head + "last"}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(f.Requests()))); diff != "" {
		t.Error(diff)
	}
	equal(t, "the digest", second.Imgkey("resolve", "--json").Is("hit").Digest, built.Digest)
}

func TestADeletedImageComesBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.remove(f.publish("a").Digest)
	m := f.runner("a")
	m.Imgkey("resolve", "--no-build").Exits(3)
	f.remove(m.Imgkey("resolve", "--json").Is("built").Digest)

	m.Imgkey("resolve", "--no-push").OK()
	f.remove(m.Imgkey("resolve", "--json").Is("hit").Digest)
	m.Imgkey("resolve", "--no-build").Exits(3, "only this machine has its image")
	f.holds(m.Imgkey("resolve", "--json").Exits(0, "taking a copy that was built").Is("hit"), "a")
}

func TestNoBuildNoPushAndOffline(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("a")
	equal(t, "the answer to a miss", m.Imgkey("resolve", "--no-build").Exits(3, "does not exist").Stdout, "")
	m.Imgkey("resolve", "--no-build", "--force").Exits(2)
	built := m.Imgkey("resolve", "--no-push", "--json").Is("built")
	m.Imgkey("resolve", "--no-push", "--json").Is("hit")
	equal(t, "uploads", len(matching(f.Requests(), "POST ")), 0)

	equal(t, "the offline digest", m.Imgkey("resolve", "--offline", "--json").Is("hit").Digest, built.Digest)
	f.runner("a").Imgkey("resolve", "--offline", "--json").Is("built")
	f.runner("a").Imgkey("resolve", "--offline", "--no-build").Exits(3)
	equal(t, "offline requests", len(f.Requests()), 0)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.publish("a")
	var mu sync.Mutex
	var refusedAt time.Time
	f.Inject(on(`^HEAD `, when(func(*http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if refusedAt.IsZero() {
			refusedAt = time.Now()
		}
		return time.Since(refusedAt) < 2*time.Second
	}, refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "2"))))
	f.Requests()
	f.runner("a").Imgkey("resolve", "--json").Is("hit")
	equal(t, "look-ups", len(matching(f.Requests(), "/manifests/key-")), 2)

	f.Inject(refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "3600"))
	run(t, f.runner("a"), "resolve").Exits(4, "asks to wait for 1h")
}

func TestThePushCheckComesBeforeTheBuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.publish("published")
	f.Inject(on(anyWrite, refuse(http.StatusForbidden, "DENIED")))
	equal(t, "builds", builds(f.runner("a").Imgkey("resolve").Exits(4, "right to push", "--no-push")), 0)
	f.runner("a").Imgkey("resolve", "--no-push", "--json").Is("built")
	f.runner("published").Imgkey("resolve", "--json").Is("hit")
}

func TestOneKeyUnderTwoNamesIsBuiltOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("a")
	m.Write(testbed.Files{"imgkey.yaml": "images:\n  ci: {}\n  twin: {}\n"})
	for _, flags := range [][]string{{"--jobs=2"}, {"--force"}} {
		result := m.Imgkey(append([]string{"resolve", "--json"}, flags...)...)
		equal(t, "builds", builds(result), 1)
		f.holds(result.Images()[0], "a")
		exports(t, m, "a", "twin")
	}
	m.Write(bundle("b"))
	equal(t, "builds with no registry", builds(m.Imgkey("resolve", "--offline", "--jobs=2").OK()), 1)
}

func TestLastMovesOnlyFromTheDefaultBranch(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("")
	publish := func(m *testbed.Machine, payload string) string {
		m.Commit(bundle(payload))
		return m.Imgkey("resolve", "--json").Is("built").Digest
	}
	mainline := publish(m, "main")
	equal(t, "last", f.digest("last"), mainline)

	pullRequest := m.In(m.Dir)
	pullRequest.Setenv("GITHUB_EVENT_NAME", "pull_request")
	pullRequest.Setenv("GITHUB_HEAD_REF", "main") // A fork's.
	publish(pullRequest, "pull request")
	m.Git("switch", "-qc", "side")
	publish(m, "side")
	equal(t, "last", f.digest("last"), mainline)

	m.Git("switch", "-q", "main")
	mainline = publish(m, "main again")
	equal(t, "last", f.digest("last"), mainline)
}

func TestAFailedPublishKeepsTheImage(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	failing := refuse(http.StatusInternalServerError, "UNKNOWN")
	layer := func(r *http.Request) bool { return r.ContentLength > 1<<20 }
	together(t, map[string]testbed.Fault{
		"a reset upload":    when(layer, reset),
		"a spoilt upload":   when(layer, corruptUpload),
		"a lost session":    when(layer, refuse(http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN")),
		"a layer too large": when(layer, refuse(http.StatusRequestEntityTooLarge, "SIZE_INVALID")),
		"a refused tag":     on(keyTagging, failing),
	}, func(t *testing.T, fault testbed.Fault) {
		t.Helper()
		f, payload := fleetOn(t, registry), large(t.Name())
		m := f.runner(payload)
		f.Inject(fault)
		equal(t, "the answer", run(t, m, "resolve").Exits(4, "the image is kept").Stdout, "")
		equal(t, "key tags", len(f.tags("key-")), 0)
		f.Inject(nil)
		again := m.Imgkey("resolve", "--json")
		equal(t, "builds", builds(again), 0)
		f.holds(again.Is("hit"), payload)
	})
}

func TestAStalledCommitIsNoHang(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(on(`^PUT .*/uploads/`, stall))
	run(t, f.runner("a"), "resolve", "--timeout", "1s").Exits(4, "no answer for 1s")
}

func TestManyImagesShareOneStalledHandshake(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(stall)
	m := f.runner("a")
	m.Write(testbed.Files{"imgkey.yaml": "matrices:\n  m: {n: [" + strings.Join(strings.Split("abcdefghijklmnopqrst", ""), ", ") + "]}\n" +
		"images:\n  ci: {matrix: m, variant: '{{.Matrix.n}}'}\n"})
	run(t, m, "resolve", "--timeout", "1s").Exits(4, "no answer")
	if handshakes := strings.Count(strings.Join(f.Requests(), " "), "GET /v2/"); handshakes >= 20 {
		t.Errorf("20 images waited for %d handshakes, one after another", handshakes)
	}
}

func TestAMultiPlatformImageIsOneIndex(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	both := []string{"--platform", "linux/amd64,linux/arm64"}
	resolve := append([]string{"resolve", "--json"}, both...)
	built := f.runner("a").Imgkey(resolve...).Is("built")
	m := f.runner("a")
	equal(t, "the digest", m.Imgkey(resolve...).Is("hit").Digest, built.Digest)
	m.Imgkey(append([]string{"export", "--format", "oci", "-o", m.Home + "/a.tar"}, both...)...).OK()
	other := laptop(t, "a")
	other.Imgkey("import", m.Home+"/a.tar").OK()
	equal(t, "the imported digest", other.Imgkey(resolve...).Is("hit").Digest, built.Digest)
}
