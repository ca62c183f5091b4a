//go:build testbed

package fleet

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/internal/testbed"
)

// patient is a runner that no load makes give up on a request, or look dead to the others.
func (f *fleet) patient(payload string) *testbed.Machine {
	m := f.runner(payload)
	m.Setenv("IMGKEY_TIMEOUT", "1m")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "20s")
	return m
}

// holder starts a run that has the lease and has built, and cannot tag until the gate opens.
func (f *fleet) holder(payload string, flags ...string) (*job, *gate) {
	door, g := f.door(f.t), newGate()
	door.Inject(on(keyTagging, g.hold))
	m := door.patient(payload)
	m.Setenv("GITHUB_RUN_ID", "77")
	m.Setenv("GITHUB_JOB", "docker-build")
	j := start(f.t, m, append([]string{"resolve", "--json"}, flags...)...)
	j.stopsAt(g)
	return j, g
}

func TestOthersWaitForTheHolderAndSayWhoItIs(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	holder, g := f.holder("a")
	readers := f.door(t)
	waiters := []*job{
		start(t, f.patient("a"), "resolve", "--json"),
		start(t, readers.patient("a"), "resolve", "--json", "--no-push"),
		start(t, readers.patient("a"), "resolve", "--json", "--no-build"),
	}
	for _, waiter := range waiters {
		waiter.says(fmt.Sprintf("(pid %d), job docker-build of run 77, which has been building it since 20", holder.process.Process.Pid))
	}
	f.publish("another key does not wait")
	g.open()
	built := holder.result().Is("built")
	for _, waiter := range waiters {
		equal(t, "a waiter's digest", waiter.result().Is("hit").Digest, built.Digest)
	}
	requests := readers.Requests()
	equal(t, "the reads of those that may not push", len(matching(requests, "GET "))+len(matching(requests, "HEAD ")), len(requests))
	equal(t, "leases left", len(f.tags("lease-")), 0)
}

func TestALeaseIsRemovedWhileAnotherTagIsBeingWritten(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(on(`^DELETE .*/manifests/`, when(firstOf(pathOf), f.registry.MidTagWrite(t))))
	f.publish("a")
	equal(t, "leases left", len(f.tags("lease-")), 0)
}

func TestRenewalsKeepALeasePastItsTimeout(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	door, g := f.door(t), newGate()
	door.Inject(on(keyTagging, g.hold))
	holder := start(t, door.patient("a"), "resolve", "--json", "--lease-timeout", "6s")
	holder.stopsAt(g)
	waiter := start(t, f.patient("a"), "resolve", "--json", "--lease-timeout", "1m")
	waiter.says("waiting for")
	door.Requests()
	renewals := 0
	testbed.Eventually(t, "more renewals than fit in the timeout", func() bool {
		renewals += len(matching(door.Requests(), "PUT ", "/lease-"))
		return renewals > 7
	})
	g.open()
	equal(t, "builds", builds(holder.result().OK(), waiter.result().OK()), 1)
}

func TestOneOtherReplacesAKilledHolder(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	holder, _ := f.holder("a", "--lease-timeout", "2s")
	holder.kill()
	results := race(f, "a", 6)
	equal(t, "builds", builds(results...), 1)
	contains(t, results[0].Stderr, "waiting for")
}

func TestADeadLeaseEndsWhateverItsClockSays(t *testing.T) {
	t.Parallel()
	together(t, map[string]testbed.Fault{"mutable tags": nil, "immutable tags": immutableTags()}, func(t *testing.T, fault testbed.Fault) {
		t.Helper()
		f := newFleet(t)
		m := f.runner("a")
		key := m.Imgkey("key", "--json").Images()[0]
		testbed.Check(t, remote.Put(f.repo().Tag("lease-"+strings.TrimPrefix(tagOf(key), "key-")), f.pushed(mutate.Annotations(empty.Image, map[string]string{
			"imgkey.lease.id": "dead", "imgkey.lease.holder": "tomorrow", "imgkey.lease.timeout": "1s",
			"imgkey.lease.since": time.Now().Add(24 * time.Hour).Format(time.RFC3339),
		}))))
		f.Inject(fault)
		f.holds(run(t, m, "resolve", "--json").Exits(0, "tomorrow has gone silent").Is("built"), "a")
	})
}

func TestAFailedBuildFreesTheLease(t *testing.T) {
	t.Parallel()
	together(t, map[string]string{"deletes on": "true", "deletes off": "false"}, func(t *testing.T, deletes string) {
		t.Helper()
		f := newFleet(t, "REGISTRY_STORAGE_DELETE_ENABLED="+deletes)
		script := testbed.Files{".ci/docker/build.sh": "#!/bin/sh\necho started\nuntil [ -e \"$HOME/go\" ]; do sleep 0.05; done\nexit 1\n"}
		first, second := f.patient(""), f.patient("")
		first.Write(script)
		second.Write(script)
		holder := start(t, first, "resolve", "ci", "--build-attempts", "1")
		holder.says("started")
		waiter := start(t, second, "resolve", "ci", "--build-attempts", "1")
		waiter.says("waiting for")
		testbed.Write(t, first.Home, testbed.Files{"go": ""})
		holder.result().Exits(1)
		waiter.says("started")
		lacks(t, waiter.log(), "gone silent")
		testbed.Write(t, second.Home, testbed.Files{"go": ""})
		waiter.result().Exits(1)
		equal(t, "key tags", len(f.tags("key-")), 0)
	})
}

func TestWaitIsForABuilderThatHasNotBegun(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("a")
	lacks(t, m.Imgkey("resolve", "--no-build").Exits(3).Stderr, "waiting")
	m.Imgkey("resolve", "--no-build", "--wait", "50ms").Exits(3)

	waiters := []*job{
		start(t, m, "resolve", "--json", "--no-build", "--wait", "1h"),
		start(t, f.patient("a"), "resolve", "--json", "--no-push", "--wait", "1h"),
	}
	for _, waiter := range waiters {
		waiter.says("nobody is building it yet")
	}
	// The builder shares its cache with a waiter, which must not be sitting on the key's lock.
	built := run(t, m, "resolve", "--json", "--lease-timeout", "20s").Is("built")
	for _, waiter := range waiters {
		equal(t, "a waiter's digest", waiter.result().Is("hit").Digest, built.Digest)
	}
}

func TestTheLoserOfARaceAdoptsTheWinner(t *testing.T) {
	t.Parallel()
	noLeases := on(`^PUT .*/lease-`, refuse(http.StatusForbidden, "DENIED"))
	for name, c := range map[string]struct {
		stop  string
		fault testbed.Fault
	}{
		"at the look before tagging": {`^GET .*/manifests/key-`, noLeases},
		"at an immutable tag":        {keyTagging, before(noLeases, immutableTags())},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			slow, g := f.door(t), newGate()
			f.Inject(c.fault)
			slow.Inject(before(on(c.stop, g.hold), c.fault))
			loser := start(t, slow.patient("a"), "resolve", "--json", "--lease-timeout", "1s")
			loser.stopsAt(g)
			winner := f.publish("a")
			g.open()
			equal(t, "the loser's digest", loser.result().Exits(0, "that one stands").Is("built").Digest, winner.Digest)
			equal(t, "the tag", f.digest(tagOf(winner)), winner.Digest)
		})
	}
}

func TestImmutableTagsRefuseOnlyForce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(immutableTags())
	first := f.publish("a")
	f.holds(f.runner("b").Imgkey("resolve", "--json").Exits(0, ":last is not set").Is("built"), "b")
	f.runner("a").Imgkey("resolve", "--force").Exits(4, "immutable")
	equal(t, "the tag", f.digest(tagOf(first)), first.Digest)
}

func TestARegistryThatWillNotCarryALease(t *testing.T) {
	t.Parallel()
	together(t, map[string]testbed.Fault{
		"refuses it":       on(`^PUT .*/lease-`, refuse(http.StatusBadRequest, "MANIFEST_INVALID")),
		"never returns it": on(`^GET .*/lease-`, refuse(http.StatusNotFound, "MANIFEST_UNKNOWN")),
	}, func(t *testing.T, fault testbed.Fault) {
		t.Helper()
		f := newFleet(t)
		f.Inject(fault)
		f.holds(run(t, f.runner("a"), "resolve", "--json").Exits(0, "without a lease").Is("built"), "a")
	})
}

func TestARegistryThatGoesDownAtTheLeaseStartsNoBuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	var down atomic.Bool
	f.Inject(when(func(r *http.Request) bool {
		down.CompareAndSwap(false, strings.Contains(r.URL.Path, "/lease-"))
		return down.Load()
	}, refuse(http.StatusServiceUnavailable, "UNAVAILABLE")))
	equal(t, "builds", builds(run(t, f.runner("a"), "resolve").Exits(4, "503")), 0)
}

// race has n runners, with separate caches and the default lease timeout, miss one key at the same moment.
// Each must report a whole image.
func race(f *fleet, payload string, n int) (results []testbed.Result) {
	f.t.Helper()
	var arrived atomic.Int32
	line := newGate()
	f.Inject(on(`^HEAD .*/manifests/key-`, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if int(arrived.Add(1)) == n {
			line.open()
		}
		line.hold(w, r, next)
	}))
	var jobs []*job
	for range n {
		m := f.runner(payload)
		m.Setenv("IMGKEY_TIMEOUT", "20s")
		jobs = append(jobs, start(f.t, m, "resolve", "--json", "--lease-timeout", lease.DefaultTimeout.String()))
	}
	checked := map[string]bool{}
	for _, j := range jobs {
		results = append(results, j.result())
		if image := j.result().Images()[0]; !checked[image.Digest] {
			f.holds(image, payload)
			checked[image.Digest] = true
		}
	}
	return results
}

func TestStampede(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	exact := 0
	for round := range stampedes {
		results := race(f, fmt.Sprint("round ", round), 32)
		if builds(results...) == 1 {
			exact++
			continue
		}
		for _, result := range results {
			if builds(result) > 0 {
				t.Logf("round %d, one of %d builders:\n%s", round, builds(results...), result.Stderr)
			}
		}
	}
	t.Logf("32 runners: exactly one build in %d of %d rounds", exact, stampedes)
	if exact < stampedes-1 {
		t.Error("more than one round had several builds")
	}
}

func TestOneCacheFolderServes64Processes(t *testing.T) {
	t.Parallel()
	const keys, each = 8, 8
	m := testbed.NewMachine(t)
	slow := m.In(t.TempDir()).With(testbed.SharedEngine(t))
	slow.Write(testbed.Files{".ci/docker/build.sh": "#!/bin/sh\necho started\nuntil [ -e \"$HOME/go\" ]; do sleep 0.2; done\ntar c build.sh | docker import - \"$3\"\n"})
	held := []*job{start(t, slow, "resolve", "slow", "--json")}
	held[0].says("started")
	for range each - 1 {
		held = append(held, start(t, slow, "resolve", "slow", "--json"))
	}
	free := map[*testbed.Machine][]*job{}
	for key := range keys - 1 {
		project := m.In(t.TempDir())
		project.Write(bundle(fmt.Sprint(key)))
		for range each {
			free[project] = append(free[project], start(t, project, "resolve", "--json"))
		}
	}
	oneBuild := func(jobs []*job) {
		total := 0
		for _, j := range jobs {
			equal(t, "the digest", j.result().Images()[0].Digest, jobs[0].result().Images()[0].Digest)
			total += builds(j.result())
		}
		equal(t, "builds of one key", total, 1)
	}
	// All of these end while the slow key's build cannot.
	for project, jobs := range free {
		oneBuild(jobs)
		exports(t, project, testbed.Read(t, project.Dir, ".ci/docker/payload"))
	}
	for _, j := range held[1:] {
		j.says("waiting for another job on this machine")
	}
	testbed.Check(t, os.WriteFile(m.Home+"/go", nil, 0o600))
	oneBuild(held)
}
