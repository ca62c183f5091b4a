//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// The steps of a job: it writes its sources, trains a small model under pytest, and has each compiler make a program.
const (
	writeSources = `cd /tmp
cat >test_model.py <<'END'
import torch
def test_it_learns():
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1)), torch.randn(64, 8)
    optimizer, losses = torch.optim.Adam(model.parameters()), []
    for _ in range(50):
        optimizer.zero_grad()
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
END
[ -z "$SMALL" ] || echo 'def test_it(): import numpy' >test_model.py
echo '#include <iostream>
#include <vector>
int main() { std::cout << std::vector<int>(3).size(); }' >a.cpp
`
	runTests = "cd /tmp; pytest -q test_model.py\n"
	compile  = `cd /tmp; [ -n "$SMALL" ] || for compiler in g++-11 clang++-14; do $compiler a.cpp && ./a.out; done`

	job            = writeSources + runTests + compile
	readEverything = "find / -xdev -type f -exec cat {} + >/dev/null"
)

// link is a way to the registry.
type link struct{ name, host string }

func (p *project) links() []link {
	slow := testbed.StartProxy(p.b, p.registry)
	slow.Inject(throttled(20e6, 20*time.Millisecond))
	return []link{{"loopback", p.registry.Host}, {"20 MB/s and 20 ms", slow.Host}}
}

// BenchmarkLazy times jobs from an empty runner to their end. The profiles that they fetch ahead by are of the image's
// previous key, which lacks one requirement. It also times `diff` and `inspect`.
func BenchmarkLazy(b *testing.B) {
	p := newProject(b)
	m, engine, gzipped := p.buildInEngine()
	m.Docker("push", gzipped)
	plainTime, _, plain := measured(m, "resolve", p.at("plain"))
	p.configure("as-built", "lazy: true")
	lazyTime, megabytes, lazy := measured(m, "resolve", p.at("lazy"))
	lazySize, plainSize := p.megabytes(lazy.Stdout), p.megabytes(plain.Stdout)
	compare("publish with lazy: true / without", lazyTime, plainTime, peak(megabytes),
		fmt.Sprintf("%.0f MB / %.0f MB = %.3f", lazySize, plainSize, lazySize/plainSize))
	p.lazyJob(p.registry.Host, job, "--no-push=false")

	p.requirements = append(p.requirements, "tqdm")
	p.configure("as-built")
	next := m.Output("imgkey", "resolve", p.at("plain"))
	p.configure("as-built", "lazy: true")
	m.Imgkey("resolve", p.at("lazy")).OK()
	engine.Stop()

	for _, link := range p.links() {
		peer, engine := p.runner()
		image := strings.Replace(gzipped, p.registry.Host, link.host, 1)
		pull := timed(func() { peer.Docker("pull", image) })
		p.compareLazy(link, peer, image, pull)
		if link.host == p.registry.Host {
			p.compareAgain(peer, image)
			p.compareDiff(plain.Stdout, next, pull+timed(func() { peer.Docker("pull", next) }))
			took, megabytes, _ := measured(testbed.NewMachine(b), "inspect", lazy.Stdout)
			compare("inspect of the lazy image / docker pull", took, pull, peak(megabytes))
		}
		engine.Stop()
	}
	p.countRequests()
}

func (p *project) compareDiff(before, after string, pulls time.Duration) {
	for _, part := range []string{"plain", "lazy"} {
		in := strings.NewReplacer("/plain/", "/"+part+"/")
		took, megabytes, result := measured(testbed.NewMachine(p.b), "diff", in.Replace(before), in.Replace(after))
		result.Prints("conda tqdm added")
		compare("diff after one new requirement, "+part+" / docker pull of both", took, pulls, peak(megabytes))
	}
}

func jobFlags() []string {
	return []string{"--network=none", "--env=SMALL=" + os.Getenv("IMGKEY_BENCH_SMALL")}
}

func lazyArgs(host, script string, flags ...string) []string {
	own := []string{"run", "--lazy", "--no-push", "--registry=" + host + "/lazy"}
	return slices.Concat(own, jobFlags(), flags, []string{"--", "sh", "-ec", script})
}

// serverPeak returns the peak memory in MB of the one server that runs.
func (p *project) serverPeak() int {
	kilobytes := p.Sh(`awk '/VmHWM/ {print $2}' /proc/$(pgrep --newest -f 'imgkey serve-lazy-imag[e]')/status`)
	return testbed.Must(strconv.Atoi(kilobytes)) / 1000
}

// lazyJob runs a script on an empty runner. Its memory is the sum of the command's peak and the server's.
func (p *project) lazyJob(host, script string, flags ...string) (took time.Duration, remarks []string) {
	runner, engine := p.runner()
	defer os.RemoveAll(runner.Cache)
	defer engine.Stop()
	took, megabytes, result := measured(runner, lazyArgs(host, script, flags...)...)
	fetched := regexp.MustCompile(`fetched \S+`).FindString(result.Exits(0, "on a lazy image").Stderr)
	return took, []string{peak(megabytes + p.serverPeak()), fetched}
}

// runSteps runs the job as a CI script does.
func runSteps(m *testbed.Machine, image string) {
	container := m.Docker(slices.Concat([]string{"run", "--detach"}, jobFlags(), []string{image, "sleep", "3600"})...)
	for _, step := range []string{writeSources, runTests, compile} {
		m.Docker("exec", container, "sh", "-ec", step)
	}
	m.Docker("rm", "--force", container)
}

func runWhole(m *testbed.Machine, image, script string) {
	m.Docker(slices.Concat([]string{"run", "--rm"}, jobFlags(), []string{image, "sh", "-ec", script})...)
}

// lazyScript times runSteps after a lazy pull, on an empty runner that is not root.
func (p *project) lazyScript(host string) (took time.Duration, megabytes int) {
	runner, engine := p.runner()
	defer os.RemoveAll(runner.Cache)
	defer engine.Stop()
	runner.AsUser(testbed.SystemSudo, testbed.Binary()+" serve-lazy-image")
	took = timed(func() {
		pulled := runner.Imgkey("pull", "--lazy", "--sudo", "--no-push", "--registry="+host+"/lazy")
		runSteps(runner, pulled.Exits(0, "fetched as containers read").Stdout)
	})
	return took, p.serverPeak()
}

// compareLazy takes a peer that has just pulled the image.
func (p *project) compareLazy(link link, peer *testbed.Machine, image string, pull time.Duration) {
	peerScript := pull + timed(func() { runSteps(peer, image) })
	took, megabytes := p.lazyScript(link.host)
	compare(link.name+": pull --lazy, run -d and three steps / docker pull", took, peerScript, peak(megabytes))

	forgetful := testbed.StartProxy(p.b, &testbed.Registry{Host: link.host})
	forgetful.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/reads-") {
			http.NotFound(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	took, megabytes = p.lazyScript(forgetful.Host)
	compare(link.name+": the same with no profile", took, peerScript, peak(megabytes))

	peerAll := pull + timed(func() { runWhole(peer, image, readEverything) })
	took, remarks := p.lazyJob(link.host, readEverything)
	compare(link.name+": a job that reads every file / pull and run", took, peerAll, remarks...)
}

func (p *project) compareAgain(peer *testbed.Machine, image string) {
	runner, engine := p.runner()
	defer engine.Stop()
	again := func() { runner.Imgkey(lazyArgs(p.registry.Host, job)...).Exits(0, "on a lazy image") }
	again()
	times := medians(5, again, func() { runWhole(peer, image, job) })
	compare("the job again on the same runner / on the pulled image", times[0], times[1])
}

func (p *project) countRequests() {
	registry := testbed.StartProxy(p.b, p.registry)
	storage := testbed.RedirectBlobs(p.b, registry, p.registry)
	p.lazyJob(registry.Host, job)
	fmt.Printf("  one lazy job sends %d requests to the registry, and %d to its storage\n",
		len(registry.Requests()), len(storage.Requests()))
}
