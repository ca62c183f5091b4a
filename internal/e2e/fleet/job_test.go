//go:build testbed

package fleet

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// hangLimit is far beyond any step, however loaded the machine: it only turns a hang into a failure.
const hangLimit = 3 * time.Minute

// job is a running imgkey whose log can be read meanwhile.
type job struct {
	t       *testing.T
	process *testbed.Process
	logPath string
	ended   chan struct{}
	outcome testbed.Result
}

func start(t *testing.T, m *testbed.Machine, args ...string) *job {
	t.Helper()
	log := testbed.Must(os.CreateTemp(m.Home, "log"))
	log.Close()
	j := &job{t: t, logPath: log.Name(), ended: make(chan struct{})}
	j.process = m.Start("sh", append([]string{"-c", `exec imgkey "$@" 2>"$0"`, j.logPath}, args...)...)
	go func() {
		j.outcome = j.process.Result()
		close(j.ended)
	}()
	t.Cleanup(j.kill)
	return j
}

func (j *job) kill() {
	_ = j.process.Process.Kill() // It may have ended.
	<-j.ended
}

func (j *job) log() string { return testbed.Read(j.t, j.logPath) }

func (j *job) running() bool {
	select {
	case <-j.ended:
		return false
	default:
		return true
	}
}

// says waits until the job has logged a phrase.
func (j *job) says(phrase string) {
	j.t.Helper()
	testbed.Eventually(j.t, "the log to say "+phrase, func() bool { return !j.running() || strings.Contains(j.log(), phrase) })
	contains(j.t, j.log(), phrase)
}

// result waits for the job, which must neither hang nor end in a stack trace.
func (j *job) result() testbed.Result {
	j.t.Helper()
	select {
	case <-j.ended:
	case <-time.After(hangLimit):
		j.t.Fatalf("%v hangs:\n%s", j.process.Args[4:], j.log())
	}
	j.outcome.Stderr = j.log()
	lacks(j.t, j.outcome.Stderr, "goroutine ")
	return j.outcome
}

func run(t *testing.T, m *testbed.Machine, args ...string) testbed.Result {
	t.Helper()
	return start(t, m, args...).result()
}

// building is what a run logs when it starts a build.
const building = ": building\n"

func builds(results ...testbed.Result) (n int) {
	for _, result := range results {
		n += strings.Count(result.Stderr, building)
	}
	return n
}

// together runs subtests side by side. They mostly wait, so t.Parallel's limit of one a core would idle.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Helper()
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

// filesUnder returns the plain files in a folder, which need not exist.
func filesUnder(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func matching(lines []string, parts ...string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, phrase string) {
	t.Helper()
	if !strings.Contains(text, phrase) {
		t.Fatalf("%q is not in:\n%s", phrase, text)
	}
}

func lacks(t *testing.T, text, phrase string) {
	t.Helper()
	if strings.Contains(text, phrase) {
		t.Fatalf("%q is in:\n%.4000s", phrase, text)
	}
}
