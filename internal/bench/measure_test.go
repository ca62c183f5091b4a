//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// timed returns how long work takes. Writes of earlier steps are flushed first, so that it does not pay for them.
func timed(work func()) time.Duration {
	syscall.Sync()
	started := time.Now()
	work()
	return time.Since(started)
}

// medians runs the contenders in turn, so that a change in the machine's speed hits them all alike.
func medians(rounds int, contenders ...func()) []time.Duration {
	syscall.Sync()
	times := make([][]time.Duration, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			started := time.Now()
			contender()
			times[i] = append(times[i], time.Since(started))
		}
	}
	middle := make([]time.Duration, len(contenders))
	for i := range times {
		middle[i] = median(times[i])
	}
	return middle
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// measured runs imgkey, and returns its time and its peak memory in MB. It runs under time(1), because a child
// of this large process would be charged with its parent's memory.
func measured(m *testbed.Machine, args ...string) (took time.Duration, megabytes int, result testbed.Result) {
	return measuredUnder(nil, m, args...)
}

func measuredUnder(wrapper []string, m *testbed.Machine, args ...string) (took time.Duration, megabytes int, result testbed.Result) {
	took = timed(func() {
		result = m.Run("time", slices.Concat([]string{"-f", "%M", "-o", m.Home + "/peak"}, wrapper, []string{"imgkey"}, args)...).OK()
	})
	kilobytes := testbed.Must(strconv.Atoi(strings.TrimSpace(string(testbed.Must(os.ReadFile(m.Home + "/peak"))))))
	return took, kilobytes / 1000, result
}

// compare prints one figure at once, so that a long run shows what it has so far.
func compare(what string, ours, peer time.Duration, remarks ...string) {
	fmt.Printf("  %-62s %9.4fs / %9.4fs = %5.3f×  %s\n", what, ours.Seconds(), peer.Seconds(), ours.Seconds()/peer.Seconds(), strings.Join(remarks, ", "))
}

func peak(megabytes int) string { return strconv.Itoa(megabytes) + " MB peak" }

func delayed(by time.Duration) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(by)
		next.ServeHTTP(w, r)
	}
}

// throttled holds each connection to a rate in bytes a second, after a delay.
func throttled(rate float64, delay time.Duration) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(delay)
		next.ServeHTTP(&pacedWriter{ResponseWriter: w, rate: rate, started: time.Now()}, r)
	}
}

type pacedWriter struct {
	http.ResponseWriter
	rate, sent float64
	started    time.Time
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	w.sent += float64(len(p))
	if ahead := time.Duration(w.sent/w.rate*float64(time.Second)) - time.Since(w.started); ahead > 10*time.Millisecond {
		time.Sleep(ahead)
	}
	return w.ResponseWriter.Write(p)
}
