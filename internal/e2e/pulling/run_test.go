//go:build testbed

package pulling_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestRun(t *testing.T) {
	p := newProject(t, "", "LABEL test=run\n")
	p.Imgkey("run", "ci", "--", "true").Exits(3, "imgkey resolve")
	p.build()
	run := func(args ...string) []string { return append([]string{"run", "--network", "none"}, args...) }

	// In the checkout, with docker's flags.
	got := p.In(p.Dir+"/.ci").Output("imgkey", run("-e", "A=1,2", "ci", "--read-only", "--user=7", "--quiet", "--", "sh", "-c", `echo $PWD $(cat docker/pin) $A $(id -u) "$1"`, "sh", "--json")...)
	equal(t, "the output", got, "/workspace/.ci 1 1,2 7 --json")

	// --gpus is docker's to judge.
	p.Imgkey(run("ci", "--gpus", "all", "--", "true")...).Exits(125, "gpu")

	// The exit code and standard input.
	p.Run("sh", "-c", `echo 42 | imgkey run --network none -- sh -c 'exit $(cat)'`).Exits(42)

	// A terminal.
	const isTerminal = `imgkey run --network none -- sh -c 'test -t 1 && echo terminal || echo pipe'`
	equal(t, "without one", p.Sh(isTerminal), "pipe")
	if got := p.Output("script", "--quiet", "--return", "--command", isTerminal, os.DevNull); !strings.HasSuffix(got, "terminal") {
		t.Errorf("with one: %q", got)
	}

	// Signals.
	process := p.Start("imgkey", run("--", "sh", "-c", `trap 'exit 9' TERM; touch ready; while sleep 0.1; do :; done`)...)
	for p.Run("test", "-e", "ready").Code != 0 {
		time.Sleep(20 * time.Millisecond)
	}
	testbed.Check(t, process.Process.Signal(syscall.SIGTERM))
	process.Result().Exits(9)
}
