//go:build testbed

package pruning

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

func (p project) index() *index.Index {
	return index.New(p.Cache+"/index.db", ui.New(io.Discard, ui.Quiet))
}

func (p project) lastUsed(ref string, age time.Duration) {
	for _, entry := range p.index().All() {
		if entry.Ref == ref {
			entry.Used = time.Now().Add(-age)
			p.index().Record(entry)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestList(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	if out := p.Output("imgkey", "ls", "--json"); out != "[]" {
		t.Errorf("an empty cache lists %s", out)
	}
	old, current := p.build("a"), p.build("b")
	p.lastUsed(old.Ref, 3*day)
	items := p.items("ls")
	if item := p.item(items, old.Ref); len(items) != 2 || item.Needed || string(item.Key) != old.Key || item.Digest != old.Digest || item.Frees != item.Size {
		t.Errorf("got %+v", items)
	}
	rows := strings.Split(p.Output("imgkey", "ls"), "\n")
	for i, phrases := range [][]string{{"NAME", "FREES", "LAST USE"}, {current.Key[7:19], "store", "yes"}, {old.Key[7:19], "3 days", "no"}} {
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(rows[i], phrase) }) {
			t.Errorf("want %q in the row %q", phrases, rows[i])
		}
	}
	p.Write(testbed.Files{".ci/docker/Dockerfile": "NOT A DOCKERFILE"})
	p.Imgkey("ls").Exits(0, "cannot tell what this checkout needs")
}

func TestStoreIsPrunedByLastUse(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	unused, used, current := p.build("a").Ref, p.build("b").Ref, p.build("c").Ref
	for _, ref := range []string{unused, used, current} {
		p.lastUsed(ref, 30*day)
	}
	p.Imgkey("resolve", "--json", "--at", "HEAD~1").Is("hit")
	before := bytesIn(t, p.Cache+"/store/blobs")
	plan := p.items("prune", "--yes", "--older-than", "14d")
	p.goes(plan, unused, "older than")
	p.stays(plan, used, "within the limits")
	p.stays(plan, current, "this checkout")
	if got := before - bytesIn(t, p.Cache+"/store/blobs"); got != freed(plan) {
		t.Errorf("the plan frees %d bytes, and the store lost %d", freed(plan), got)
	}
	p.Imgkey("verify").Exits(0, "2 checked")
	p.Imgkey("resolve", "--no-build", "--at", "HEAD~2").Exits(3)

	// Another project's keep rules cannot speak for these, but a runner's budget can.
	other := project{p.In(t.TempDir()), t}
	other.Commit(testbed.Files{"README": "no images"})
	other.stays(other.items("prune", "--yes", "--keep-refs", "main"), used, "within the limits")
	other.goes(other.items("prune", "--yes", "--max-size", "1"), current, "over max-size")
	if left := bytesIn(t, p.Cache+"/store/blobs"); left > 0 {
		t.Errorf("%d bytes are left", left)
	}
}

func TestFilesOfTheCache(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	pinned, reading, unused := strings.Repeat("a", 40), strings.Repeat("b", 40), strings.Repeat("c", 40)
	p.Write(testbed.Files{"imgkey.lock": "version: 1\nsources: {lib: {commit: " + pinned + "}}"})
	p.build("a")
	old := map[string]bool{
		"sources/" + pinned + "/": true, "sources/" + reading + "/": true, "sources/" + unused + "/": false,
		"digests/old": false, "downloads/old": false, "store/blobs/sha256/" + strings.Repeat("0", 64): false,
	}
	stays := map[string]bool{"digests/new": true, "downloads/new": true, "tmp/killed/": false, "index.db.damaged": false}
	for name := range stays {
		testbed.Write(t, p.Cache, testbed.Files{name: "x"})
	}
	for name := range old {
		testbed.Write(t, p.Cache, testbed.Files{name: "x"})
		testbed.Check(t, os.Chtimes(filepath.Join(p.Cache, name), time.Time{}, time.Now().Add(-30*day)))
		stays[name] = old[name]
	}
	running := testbed.Must(scratch.New(p.Cache + "/tmp"))
	defer running.Remove()
	stays["tmp/"+filepath.Base(running.Path)] = true
	defer testbed.Must(scratch.Share(t.Context(), p.Cache+"/locks/source-"+reading))()

	p.Imgkey("prune", "--yes", "--older-than", "14d").OK()
	for name, want := range stays {
		if exists(filepath.Join(p.Cache, name)) != want {
			t.Errorf("%s: want it to stay: %t", name, want)
		}
	}
}

func TestTheIndexShrinks(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.build("a")
	for i := range 8 {
		p.index().Record(index.Entry{Place: index.Store, Ref: "localhost/gone:" + strconv.Itoa(i), Digest: strings.Repeat("0", 100_000), Meta: metaOf("gone", 0)})
	}
	before := testbed.Must(os.Stat(p.Cache + "/index.db")).Size()
	p.Imgkey("prune", "--yes", "--keep-last", "1").OK()
	if after := testbed.Must(os.Stat(p.Cache + "/index.db")).Size(); after > before/4 || len(p.index().All()) != 1 {
		t.Errorf("the index went from %d to %d bytes, and has %d entries", before, after, len(p.index().All()))
	}
}

func TestPruneBesideAPublish(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	ref := h.build("a", "--no-push").Ref
	uploading, resume := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(uploading) }), sync.OnceFunc(func() { close(resume) })
	defer release()
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodHead && strings.Contains(r.URL.Path, "/blobs/") {
			arrive()
			<-resume
		}
		next.ServeHTTP(w, r)
	})
	publisher, ended := h.Start("imgkey", "resolve", "--json"), make(chan testbed.Result, 1)
	go func() { ended <- publisher.Result(); arrive() }()
	<-uploading
	h.stays(h.items("prune", "--yes", "--max-size", "1", "-C", t.TempDir()), ref, "being built, published or pulled")
	release()
	(<-ended).Is("hit")
	h.whole(ref)
}

func TestPruneRacingResolves(t *testing.T) {
	t.Parallel()
	p := newProject(t, `matrix: {v: [a, b, c, d]}, variant: "{{.Matrix.v}}", args: {FLAVOUR: "{{.Matrix.v}}"}`)
	for round := range 5 {
		p.Write(data(strconv.Itoa(round)))
		resolving := p.Start("imgkey", "resolve", "--jobs", "4")
		p.Imgkey("prune", "--yes", "--max-size", "1").OK()
		resolving.Result().OK()
		p.Imgkey("resolve", "--no-build").OK()
	}
	p.Imgkey("verify").OK()
}
