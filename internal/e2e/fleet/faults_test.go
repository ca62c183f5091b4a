//go:build testbed

package fleet

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// scene is a place in which two images have been published, and a runner on the checkout of the second.
type scene struct {
	*fleet
	m          *testbed.Machine
	old, image testbed.Image
	payload    string
}

// command is one use of the registry, and the check of its answer.
type command struct {
	name       string
	args       []string
	readsBlobs bool
	prepare    func(*scene)
	check      func(*scene, testbed.Result)
}

func hits(s *scene, result testbed.Result) {
	equal(s.t, "the digest", result.Is("hit").Digest, s.image.Digest)
}

// commands come in an order in which each leaves the scene fit for the next.
var commands = []command{
	{name: "resolve", args: []string{"resolve"}, check: hits},
	{name: "pin", args: []string{"resolve", "--pin"}, check: hits},
	{name: "plan", args: []string{"plan"}, check: hits},
	{name: "export", args: []string{"export", "-o", "out"}, readsBlobs: true, check: func(s *scene, _ testbed.Result) {
		equal(s.t, "the payload is right", testbed.Read(s.t, s.m.Dir, "out/payload") == s.payload, true)
	}},
	{name: "export oci", args: []string{"export", "--format", "oci", "-o", "a.tar"}, readsBlobs: true, check: func(s *scene, _ testbed.Result) {
		hits(s, s.m.Imgkey("import", "a.tar", "--json"))
	}},
	{
		name: "pull", args: []string{"pull"}, readsBlobs: true,
		prepare: func(s *scene) { s.m.With(testbed.SharedEngine(s.t)) },
		check:   func(s *scene, result testbed.Result) { s.engineHolds(s.m, result.Is("hit")) },
	},
	{
		name: "lock", args: []string{"lock"},
		prepare: func(s *scene) { s.m.Write(testbed.Files{".ci/docker/Dockerfile": "FROM " + s.image.Ref + "\n"}) },
		check: func(s *scene, _ testbed.Result) {
			contains(s.t, testbed.Read(s.t, s.m.Dir, "imgkey.lock"), s.image.Digest)
		},
	},
	{name: "ls", args: []string{"ls", "--remote"}, check: func(s *scene, result testbed.Result) {
		contains(s.t, result.Stdout, s.old.Digest)
		contains(s.t, result.Stdout, s.image.Digest)
	}},
	{name: "verify", args: []string{"verify", "--remote", "--repair"}, check: func(s *scene, result testbed.Result) {
		equal(s.t, "images checked", len(result.Images()), 2)
		lacks(s.t, result.Stdout, "problem")
	}},
	{name: "prune", args: []string{"prune", "--remote", "--keep-last", "1", "--claim", "none", "--yes"}, check: func(s *scene, _ testbed.Result) {
		equal(s.t, "the key tags", strings.Join(s.tags("key-"), " "), tagOf(s.image))
	}},
	{
		name: "publish", args: []string{"resolve"},
		prepare: func(s *scene) { s.m.Write(bundle("new" + s.payload)) },
		check:   func(s *scene, result testbed.Result) { s.holds(result.Is("built"), "new"+s.payload) },
	},
}

// row is a way in which a registry behaves. Without a refusal, every command must give the right answer.
type row struct {
	fault     func(*scene) testbed.Fault // made anew for each command
	refusal   string                     // what exit 4 says
	blobsOnly bool                       // only commands that read blobs are refused
	timeout   string
}

func always(fault testbed.Fault) func(*scene) testbed.Fault {
	return func(*scene) testbed.Fault { return fault }
}

func passing(fault testbed.Fault) row {
	return row{fault: func(*scene) testbed.Fault { return onceEach(fault) }}
}

func lasting(pattern string, fault testbed.Fault, refusal string) row {
	return row{fault: always(on(pattern, fault)), refusal: refusal, blobsOnly: pattern == blobRead}
}

var rows = map[string]row{
	"401 for an absent repository": lasting(pastHandshake, refuse(http.StatusUnauthorized, "UNAUTHORIZED"), "or the repository does not exist"),
	"403 for an absent repository": lasting(pastHandshake, refuse(http.StatusForbidden, "DENIED"), "or the repository does not exist"),
	"429 for good":                 lasting(pastHandshake, refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS"), "429"),
	"500 for good":                 lasting(pastHandshake, refuse(http.StatusInternalServerError, "UNKNOWN"), "500"),
	"resets for good":              lasting(pastHandshake, reset, "EOF"),
	"404 at the handshake":         lasting(anyRequest, refuse(http.StatusNotFound, "NOT_FOUND"), "NOT_FOUND"),
	"corrupt blobs for good":       lasting(blobRead, corrupt, "does not match its digest"),
	"missing blobs":                lasting(blobRead, refuse(http.StatusNotFound, "BLOB_UNKNOWN"), "incomplete"),
	"a hang":                       {fault: always(on(pastHandshake, stall)), refusal: "no answer", timeout: "200ms"},

	"a 429":            passing(refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS")),
	"a reset":          passing(reset),
	"a lost answer":    passing(loseAnswer),
	"a truncated body": passing(on(`^GET `, truncate)),
	"a corrupt body":   passing(on(`^GET `, corrupt)),
	"a corrupt layer": {fault: func(*scene) testbed.Fault {
		return before(on(`^PATCH `, once(corruptUpload)), on(blobRead, when(firstOf(pathOf), corrupt)))
	}},
	"a stall in a blob": {fault: func(*scene) testbed.Fault { return on(blobRead, once(stallHalfway)) }},
	"a cut and no ranges": {fault: func(*scene) testbed.Fault {
		return before(noRanges, on(blobRead, when(firstOf(pathOf), truncate)))
	}},
	"expiring tokens": {fault: func(*scene) testbed.Fault { return expiringTokens() }},
	"object storage": {fault: func(s *scene) testbed.Fault {
		login(s.t, s.m, s.Host, "user", "password")
		return before(wantsPassword(func() string { return "password" }), objectStorage(s.t, s.registry))
	}},
	"pages, strict Accept, no digest header, no referrers": {fault: always(before(before(oneTagAPage, strictAccept),
		before(noDigestHeader, on(`/referrers/`, refuse(http.StatusBadRequest, "UNSUPPORTED")))))},
}

func TestEveryCommandMeetsEveryFault(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	together(t, rows, func(t *testing.T, r row) {
		t.Helper()
		f := fleetOn(t, registry)
		s := &scene{fleet: f, payload: large(f.path), old: f.publish("old")}
		s.image = f.publish(s.payload)
		for _, c := range commands {
			t.Run(c.name, func(t *testing.T) {
				s.t = t
				s.m = s.runner(s.payload)
				if c.prepare != nil {
					c.prepare(s)
				}
				if r.timeout != "" {
					s.m.Setenv("IMGKEY_TIMEOUT", r.timeout)
				}
				f.Inject(r.fault(s))
				result := run(t, s.m, slices.Concat(c.args, []string{"--json"})...)
				if r.refusal == "" || r.blobsOnly && !c.readsBlobs {
					c.check(s, result.OK())
					return
				}
				equal(t, "builds", builds(result.Exits(4, r.refusal)), 0)
				equal(t, "key tags", len(s.tags("key-")), 2)
				equal(t, "files written", len(filesUnder(s.m.Dir)), len(bundle("")))
			})
		}
	})
}

func TestAPublishOutlastsAnotherUploadOfItsBlobs(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(on(keyTagging, once(f.registry.MidBlobWrite(t))))
	f.holds(f.publish("a"), "a")
}

func TestALookUpCostsNoPull(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.publish("a")
	f.Inject(on(`^GET .*/manifests/`, refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS")))
	f.runner("a").Imgkey("resolve", "--json").Is("hit")
	f.runner("a").Imgkey("plan", "--json").Is("hit")
}

func TestAServerThatAnswersAnythingIsNoHit(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, page := range []string{"<html>Sign in</html>", `{"status":"ok"}`} {
		f.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte(page)) })
		equal(t, "builds", builds(f.runner("a").Imgkey("resolve").Exits(4)), 0)
	}
}
