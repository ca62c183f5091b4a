//go:build testbed

package pulling_test

import (
	"os"
	"slices"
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
	p.Imgkey(run("ci", "--gpus", "all", "--", "true")...).Exits(125, "Error response from daemon")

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

func TestRunSettings(t *testing.T) {
	p := newProject(t, `run: {env: {A: 3.10, PASSED: , EMPTY: ""}, volumes: ["./data:/data:ro"], caches: {pip: ~/.cache/pip, ccache: /ccache}, `+
		`workdir: .ci, flags: [--network=none]}`, "RUN mkdir -p /etc; echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd\n")
	p.Write(testbed.Files{"data/file": "mounted"})
	p.Setenv("PASSED", "on")
	run := func(script string, flags ...string) string {
		return p.Output("imgkey", slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-ec", script})...)
	}
	equal(t, "the settings", run(`echo $PWD $A $PASSED "<${EMPTY-unset}>" $(cat /data/file)`, "--build"), "/workspace/.ci 3.10 on <> mounted")
	equal(t, "what --build wrote to the registry", p.requests("PUT"), 0)
	p.Imgkey("run", "ci", "make", "test").Exits(2, "imgkey run ci -- make test")

	const count = "mkdir -p ~/.cache/pip; echo >>~/.cache/pip/n; echo >>/ccache/n; echo $(cat ~/.cache/pip/n /ccache/n | wc -l)"
	equal(t, "the caches", run(count)+run(count), "24")

	p.Sh("echo USER 7 >>.ci/docker/Dockerfile")
	equal(t, "the cache of an image's own user", run("echo >>/ccache/n; wc -l </ccache/n", "--build"), "1")

	p.Setenv("SUDO_UID", "1234")
	p.Setenv("SUDO_GID", "56")
	p.Sh("chmod 777 .ci")
	equal(t, "the caller", run("touch new; whoami", "--as-me"), "imgkey")
	equal(t, "its files", p.Output("stat", "-c", "%u:%g", ".ci/new"), "1234:56")
	equal(t, "its caches", run(count, "--as-me")+run(count, "--as-me"), "24")

	got := p.Sh(`echo 'echo in-$((1+1)); exit' | script --quiet --return --command 'imgkey run' /dev/null`)
	equal(t, "a shell on a terminal", strings.Contains(got, "in-2"), true)
}

func TestGitWorksInAJob(t *testing.T) {
	p := newProject(t, "", "LABEL test=git\n")
	p.build()
	p.Git("worktree", "add", "--quiet", "-b", "side", p.Home+"/linked")
	p.Sh("git init -q ~/super && cd ~/super && git submodule -q add " + p.Dir + " sub && git -C sub checkout -qb inner")
	// The machine's own git, which the image lacks.
	flags := []string{"run", "--network=none", "--user=7", "-v=/usr:/usr:ro", "-v=/usr/lib:/lib:ro", "-v=/usr/lib64:/lib64:ro", "--"}
	for dir, branch := range map[string]string{p.Dir: "main", p.Home + "/linked": "side", p.Home + "/super/sub": "inner"} {
		got := p.In(dir).Output("imgkey", append(flags, "sh", "-ec", "/usr/bin/git status --short; /usr/bin/git branch --show-current")...)
		equal(t, "in "+dir, got, branch)
	}
}
