//go:build testbed

package fleet

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// weather fails one request in eight, in any way.
func weather(random *rand.Rand, injected *atomic.Int64) testbed.Fault {
	faults := []testbed.Fault{
		reset, reset, loseAnswer, loseAnswer, truncate, truncate, corrupt, corrupt, corruptUpload, noRanges, noDigestHeader,
		refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS"), refuse(http.StatusInternalServerError, "UNKNOWN"),
		refuse(http.StatusBadGateway, "UNKNOWN"), refuse(http.StatusServiceUnavailable, "UNAVAILABLE"),
		refuse(http.StatusUnauthorized, "UNAUTHORIZED"), refuse(http.StatusForbidden, "DENIED"), stall, stallHalfway,
	}
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		pick := random.IntN(8 * len(faults))
		mu.Unlock()
		if pick >= len(faults) {
			next.ServeHTTP(w, r)
			return
		}
		injected.Add(1)
		faults[pick](w, r, next)
	}
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	const workers = 10
	registry, engine := testbed.StartRegistry(t), testbed.SharedEngine(t)
	seeds := map[string]uint64{}
	for seed := range uint64(workers) {
		seeds[fmt.Sprint("seed ", seed)] = seed
	}
	var injected, refused, tags atomic.Int64
	together(t, seeds, func(t *testing.T, seed uint64) {
		t.Helper()
		f, random := fleetOn(t, registry), seeded(seed)
		f.Inject(weather(seeded(seed+workers), &injected))
		m, payload, published := f.runner(""), "", false
		m.Setenv("IMGKEY_TIMEOUT", "1s")
		docker := m.In(m.Dir).With(engine)
		for n := range faultedRuns / workers {
			if n == 0 || published && random.IntN(4) == 0 {
				payload, published = large(fmt.Sprint(f.path, n)), false
				m.Write(bundle(payload))
			}
			out := t.TempDir()
			commands := [][]string{
				{"resolve"}, {"resolve", "--pin"}, {"plan"}, {"pull"}, {"export", "-o", out}, {"export", "--format", "oci", "-o", out + "/a.tar"},
				{"ls", "--remote"}, {"verify", "--remote"}, {"prune", "--remote", "--keep-last", "2", "--yes"},
			}
			args, machine := commands[0], m
			if published {
				args = commands[random.IntN(len(commands))]
			}
			if args[0] == "pull" {
				machine = docker
			}
			result := run(t, machine, append(args, "--json")...)
			if published {
				equal(t, "builds of a published image", builds(result), 0)
			}
			if result.Code == 4 {
				refused.Add(1)
				continue
			}
			switch result.OK(); args[0] {
			case "resolve", "plan":
				f.holds(result.Images()[0], payload)
				published = true
			case "pull":
				f.engineHolds(docker, result.Is("hit"))
			case "export":
				if args[1] == "-o" {
					equal(t, "the payload is right", testbed.Read(t, out, "payload") == payload, true)
				} else {
					laptop(t, payload).Imgkey("import", out+"/a.tar").OK()
				}
			}
		}
		tags.Add(int64(f.allWhole()))
	})
	t.Logf("%d runs met %d faults: %d ended in exit 4, the rest were right; %d tags read back whole", faultedRuns, injected.Load(), refused.Load(), tags.Load())
}

// victim is a command to kill.
type victim struct {
	args            []string
	engine, offline bool
	// needsImages is for a command that works on images that exist.
	needsImages bool
}

func TestRandomKills(t *testing.T) {
	t.Parallel()
	registry, engine := testbed.StartRegistry(t), testbed.SharedEngine(t)
	prune := []string{"prune", "--keep-last", "1", "--yes"}
	victims := map[string]victim{
		"resolve":         {args: []string{"resolve", "--json"}},
		"resolve offline": {args: []string{"resolve", "--json"}, offline: true},
		"pull":            {args: []string{"pull", "--json"}, engine: true, needsImages: true},
		"prune":           {args: prune, offline: true, needsImages: true},
		"prune remote":    {args: append([]string{"prune", "--remote"}, prune[1:]...), needsImages: true},
	}
	together(t, victims, func(t *testing.T, v victim) {
		t.Helper()
		f, random := fleetOn(t, registry), seeded(uint64(len(t.Name())))
		m := f.runner("")
		if v.offline {
			m.Setenv("IMGKEY_REGISTRY", "")
		}
		subject := m.In(m.Dir)
		if v.engine {
			subject.With(engine)
		}
		// The moments spread over as long as a whole run takes here, which the runs that outlive theirs keep measuring.
		window, killed, n := hangLimit, 0, 0
		for ; killed < kills/len(victims); n++ {
			payload := large(fmt.Sprint(f.path, n))
			if m.Write(bundle(payload)); v.needsImages {
				run(t, m, "resolve").OK()
			}
			began, j := time.Now(), start(t, subject, v.args...)
			select {
			case <-j.ended:
				window = time.Since(began)
			case <-time.After(time.Duration(random.Float64() * float64(window))):
				j.kill()
			}
			if j.result().Code == -1 {
				killed++
			} else {
				j.result().OK()
			}
			next := run(t, subject, v.args...).OK()
			switch {
			case v.engine:
				f.engineHolds(subject, next.Is("hit"))
			case v.offline:
				exports(t, m, payload)
			default:
				f.holds(run(t, m, "resolve", "--json", "--no-build").Is("hit"), payload)
			}
		}
		f.allWhole()
		m.Imgkey(prune...).OK()
		m.Imgkey("verify").OK()
		equal(t, "scratch files after a prune", len(filesUnder(m.Cache+"/tmp")), 0)
		t.Logf("%d kills in %d runs", killed, n)
	})
}
