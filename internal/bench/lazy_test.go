//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// job trains a small model under pytest, and then has each compiler make a program, which it runs.
const job = `cd /tmp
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
pytest -q test_model.py
echo '#include <iostream>
#include <vector>
int main() { std::cout << std::vector<int>(3).size(); }' >a.cpp
[ -n "$SMALL" ] || for compiler in g++-11 clang++-14; do $compiler a.cpp && ./a.out; done`

const readEverything = "find / -xdev -type f -exec cat {} + >/dev/null"

// BenchmarkLazy times jobs from an empty runner to their end, and the diff from the image's previous key, which lacks one
// requirement.
func BenchmarkLazy(b *testing.B) {
	p := newProject(b)
	m, engine, gzipped := p.buildInEngine()
	m.Docker("push", gzipped)
	plain, _, published := measured(m, "resolve", p.at("plain"))
	p.configure("as-built\n    lazy: true")
	ours, megabytes, lazy := measured(m, "resolve", p.at("lazy"))
	compare("publish with lazy: true / without", ours, plain, peak(megabytes),
		fmt.Sprintf("%.0f MB / %.0f MB = %.3f", p.megabytes(lazy.Stdout), p.megabytes(published.Stdout), p.megabytes(lazy.Stdout)/p.megabytes(published.Stdout)))
	p.lazyJob(p.registry.Host, job, "--no-push=false")
	p.requirements = append(p.requirements, "tqdm")
	p.configure("as-built\n    lazy: true")
	m.Imgkey("resolve", p.at("lazy")).OK()
	p.configure("as-built")
	next := m.Output("imgkey", "resolve", p.at("plain"))
	p.configure("as-built\n    lazy: true")
	engine.Stop()

	proxy := testbed.StartProxy(b, p.registry)
	proxy.Inject(throttled(20e6, 20*time.Millisecond))
	for _, link := range []struct{ name, host string }{{"loopback", p.registry.Host}, {"20 MB/s and 20 ms", proxy.Host}} {
		peer, engine := p.runner()
		pull := p.compareLazy(link.name, link.host, peer, strings.Replace(gzipped, p.registry.Host, link.host, 1))
		if link.host == p.registry.Host {
			p.compareDiff(published.Stdout, next, pull+timed(func() { peer.Docker("pull", next) }))
		}
		engine.Stop()
	}
}

func (p *project) compareDiff(before, after string, pulls time.Duration) {
	for _, part := range []string{"plain", "lazy"} {
		took, megabytes, result := measured(testbed.NewMachine(p.b), "diff", strings.Replace(before, "/plain/", "/"+part+"/", 1), strings.Replace(after, "/plain/", "/"+part+"/", 1))
		result.Prints("conda tqdm added")
		compare("diff after one new requirement, "+part+" / docker pull of both", took, pulls, peak(megabytes))
	}
}

func jobFlags() []string {
	return []string{"--network=none", "--env=SMALL=" + os.Getenv("IMGKEY_BENCH_SMALL")}
}

func lazyArgs(host, script string, flags ...string) []string {
	return slices.Concat([]string{"run", "--lazy", "--no-push", "--registry=" + host + "/lazy"}, jobFlags(), flags, []string{"--", "sh", "-ec", script})
}

// lazyJob runs a script on an empty runner.
func (p *project) lazyJob(host, script string, flags ...string) (time.Duration, []string) {
	runner, engine := p.runner()
	defer engine.Stop()
	defer os.RemoveAll(runner.Cache)
	took, megabytes, result := measured(runner, lazyArgs(host, script, flags...)...)
	return took, []string{peak(megabytes), regexp.MustCompile(`fetched \S+`).FindString(result.Exits(0, "on a lazy image").Stderr)}
}

// compareLazy returns the time of the peer's pull.
func (p *project) compareLazy(link, host string, peer *testbed.Machine, gzipped string) time.Duration {
	run := func(script string) func() {
		return func() {
			peer.Docker(slices.Concat([]string{"run", "--rm"}, jobFlags(), []string{gzipped, "sh", "-ec", script})...)
		}
	}
	pull := timed(func() { peer.Docker("pull", gzipped) })
	peerJob, peerAll := pull+timed(run(job)), pull+timed(run(readEverything))
	ours, remarks := p.lazyJob(host, job)
	compare(link+": the job, with the previous key's record / pull and run", ours, peerJob, remarks...)

	// Without the records, through a proxy that has lost them.
	forgetful := testbed.StartProxy(p.b, &testbed.Registry{Host: host})
	forgetful.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/reads-") {
			http.NotFound(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	ours, remarks = p.lazyJob(forgetful.Host, job)
	compare(link+": the job, with no record / the same", ours, peerJob, remarks...)
	ours, remarks = p.lazyJob(host, readEverything)
	compare(link+": a job that reads every file / pull and run", ours, peerAll, remarks...)

	if host == p.registry.Host {
		runner, engine := p.runner()
		defer engine.Stop()
		again := func() { runner.Imgkey(lazyArgs(host, job)...).Exits(0, "on a lazy image") }
		again()
		times := medians(3, again, run(job))
		compare("the job again on the same runner / on the pulled image", times[0], times[1])
	}
	return pull
}
