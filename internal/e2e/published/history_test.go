//go:build testbed

package published_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestNothingMadeFromARolledBackBuildIsUsedAgain(t *testing.T) {
	p := newProject(t, family)
	good := p.file(p.Output("imgkey", "resolve", "top"), "stamp")
	p.resolve("--force", "base").OK()

	// One child is published from a branch, one from main, and one stays on this machine.
	p.Git("checkout", "-qb", "topic")
	p.commit(files{"app/v": "topic"})
	onBranch := p.Output("imgkey", "resolve", "top")
	p.Git("checkout", "-q", "main")
	p.commit(files{"app/v": "main"})
	onMain := p.resolve("app").Is("built")
	p.Output("crane", "tag", onMain.Ref, "prod")
	p.resolve("top", "--no-push").Is("built")

	p.Imgkey("rollback", "base").Exits(0, "the next resolve builds it")
	for _, ref := range []string{onBranch, onMain.Ref, p.repo("app") + ":stable", p.repo("app") + ":last"} {
		testbed.Equal(t, ref+" exists", p.has(ref), false)
	}
	testbed.Equal(t, "someone else's tag", p.Output("crane", "digest", p.repo("app")+":prod"), onMain.Digest)
	testbed.Equal(t, "the stamp of the next grandchild", p.file(p.resolve("top").Is("built").Ref, "stamp"), good)
	p.Imgkey("verify", "--remote").OK()
}

func TestARollbackThatCannotWithdrawAChildSaysSo(t *testing.T) {
	p := newProject(t, family)
	p.resolve("base").OK()
	p.resolve("--force", "base").OK()
	app := p.resolve("app").Is("hit")
	p.refuse("^DELETE", http.StatusMethodNotAllowed)
	p.Imgkey("rollback", "base").Exits(4, "imgkey resolve --force app")
	testbed.Equal(t, "its digest", p.Output("crane", "digest", app.Ref), app.Digest)
}

func TestARefreshByPartsThatChangesNothingIsStillOne(t *testing.T) {
	p := newProject(t, twoPlatforms)
	first := p.resolve().Is("built")
	time.Sleep(time.Second)
	between := time.Now()
	time.Sleep(3 * time.Second)
	// The limit stays between the two builds, however long the commands take.
	maxAge := func() string { return "--max-age=" + time.Since(between).String() }
	for _, platform := range []string{"linux/arm64", "linux/amd64"} {
		p.resolve(maxAge(), "--only-platform", platform).Is("built")
	}
	p.Imgkey("plan", "--json", maxAge()).Is("hit")
	testbed.Equal(t, "after a rollback", p.Imgkey("rollback", "--json").Is("hit").Digest, first.Digest)
	part := p.resolve("--no-push", "--only-platform=linux/arm64").Is("hit")
	testbed.Equal(t, "a part's digest", part.Digest, p.Output("crane", "digest", "--platform=linux/arm64", first.Ref))

	p.Imgkey("prune", "--remote", "--keep-commits=1", "--keep-replaced=0", "--yes").OK()
	testbed.Equal(t, "the rows after a prune", len(p.Imgkey("ls", "--remote", "--json").Images()), 1)
	p.commit(files{".ci/docker/v": "2"})
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK()
	testbed.Equal(t, "the tags once it is not needed", p.Output("crane", "ls", p.repo("ci")), "")
}

func TestAPartThatATierHas(t *testing.T) {
	p := newProject(t, twoPlatforms)
	whole := p.resolve().Is("built")
	result := p.resolve("--only-platform=linux/arm64", "--registry", p.proxy.Host+"/fork", "--read-from", p.proxy.Host+"/team")
	testbed.Equal(t, "the image", result.Is("hit"), testbed.Image{Name: "ci", Key: whole.Key, Ref: whole.Ref, Digest: whole.Digest, Status: "hit"})
	testbed.Equal(t, "what it says", result.Stderr, "")
}

// holdAt has the proxy hold the first request that contains a text, and returns once the command has reached it.
func (p project) holdAt(text string, command ...string) (process *testbed.Process, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var first sync.Once
	p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Method+" "+r.URL.Path, text) {
			first.Do(func() {
				close(reached)
				<-released
			})
		}
		next.ServeHTTP(w, r)
	})
	process = p.Start("imgkey", command...)
	<-reached
	return process, func() { close(released) }
}

func TestARollbackWaitsForARefresh(t *testing.T) {
	p := newProject(t, bundle)
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "6s")
	p.resolve().Is("built")
	second := p.resolve("--force").Is("built")
	other := p.elsewhere()

	refresh, release := p.holdAt("PUT /v2/team/ci/manifests/old-", "resolve", "--force")
	rollback := other.Start("imgkey", "rollback", "--json", "--lease-timeout=6s")
	time.Sleep(time.Second)
	release()
	refresh.Result().OK()
	testbed.Equal(t, "the digest", rollback.Result().Exits(0, "waiting for").Is("hit").Digest, second.Digest)
}

func TestPruneSparesAPartWhileItsSiblingIsBuilt(t *testing.T) {
	p := newProject(t, twoPlatforms)
	other := p.elsewhere()
	other.Setenv("IMGKEY_LEASE_TIMEOUT", "6s")
	other.Git("checkout", "-qb", "topic")
	other.commit(files{".ci/docker/v": "topic"})
	arm := other.resolve("--only-platform=linux/arm64").Is("built")

	amd, release := other.holdAt("PUT /v2/team/ci/manifests/part-", "resolve", "--only-platform=linux/amd64")
	p.Imgkey("prune", "--remote", "--keep-refs=main", "--yes").OK().Prints("being published")
	release()
	amd.Result().OK()
	testbed.Equal(t, "the finished part exists", p.has(arm.Ref), true)
	other.resolve("--no-build").Is("hit")
}

func TestAChildIsNotPromotedWithoutItsParent(t *testing.T) {
	p := newProject(t, family)
	release := p.proxy.Host + "/release"
	p.resolve().OK()
	p.resolve("--registry", release, "--force", "base").OK()
	before := p.Output("imgkey", "plan", "--json", "--registry", release)
	p.Imgkey("promote", "--to", release).Exits(1, "later build of this key", "app: it is not copied", "top: it is not copied")
	p.Imgkey("promote", "--to", release, "app").Exits(1, "later build")
	testbed.Equal(t, "the release's images", p.Output("imgkey", "plan", "--json", "--registry", release), before)
}

func TestAPromotionThatCannotListSignaturesFails(t *testing.T) {
	p := newProject(t, bundle)
	p.resolve().Is("built")
	p.refuse("/referrers/", http.StatusForbidden)
	release := p.proxy.Host + "/release"
	p.Imgkey("promote", "--to", release).Exits(4, "what refers to")
	p.resolve("--registry", release, "--no-build").Exits(3)
}
