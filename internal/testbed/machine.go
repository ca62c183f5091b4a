package testbed

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Machine is a runner or a laptop: a folder to work in, and a home, cache and Docker config of its own.
// It inherits nothing from the environment but PATH.
type Machine struct {
	Dir     string // where commands run
	Home    string
	Cache   string // imgkey's cache folder
	tb      testing.TB
	env     []string
	wrapper []string // starts every command line
}

// NewMachine returns a machine with an empty folder and no engine.
func NewMachine(tb testing.TB) *Machine {
	tb.Helper()
	root := Must(filepath.EvalSymlinks(tb.TempDir()))
	m := &Machine{Dir: root + "/work", Home: root + "/home", Cache: root + "/cache", tb: tb}
	Write(tb, root, Files{
		"work/":           "",
		"home/.gitconfig": "[user]\nname = test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n",
	})
	if tools := os.Getenv("IMGKEY_TESTBED"); tools != "" {
		Write(tb, m.Home, Files{
			".docker/cli-plugins/docker-buildx": "-> " + tools + "/bin/docker-buildx", ".docker/cli-plugins/docker-compose": "-> " + tools + "/bin/docker-compose",
		})
	}
	m.env = []string{
		"PATH=" + filepath.Dir(shared.binary) + ":" + os.Getenv("PATH"),
		"HOME=" + m.Home,
		"IMGKEY_CACHE_DIR=" + m.Cache,
		"IMGKEY_LEASE_TIMEOUT=6s",
		"DOCKER_HOST=unix://" + root + "/no-engine",
		"GIT_CONFIG_NOSYSTEM=1",
		"AWS_EC2_METADATA_DISABLED=true",
	}
	return m
}

// With gives the machine an engine.
func (m *Machine) With(engine *Engine) *Machine {
	m.Setenv("DOCKER_HOST", engine.Host)
	return m
}

// In returns the same machine, working in another folder.
func (m *Machine) In(dir string) *Machine {
	other := *m
	other.Dir, other.env = dir, slices.Clone(m.env)
	return &other
}

// Setenv sets a variable for later commands.
func (m *Machine) Setenv(name, value string) { m.env = append(m.env, name+"="+value) }

// Become gives this process the machine's environment, until the test ends.
func (m *Machine) Become() {
	for _, pair := range m.env {
		name, value, _ := strings.Cut(pair, "=")
		m.tb.Setenv(name, value)
	}
}

// Write puts files in the machine's folder.
func (m *Machine) Write(files Files) {
	m.tb.Helper()
	Write(m.tb, m.Dir, files)
}

// Commit writes files and commits everything, in a new repository if need be. It returns the commit.
func (m *Machine) Commit(files Files) string {
	m.tb.Helper()
	m.Write(files)
	if _, err := os.Stat(filepath.Join(m.Dir, ".git")); err != nil {
		m.Git("init", "-q")
	}
	m.Git("add", "-A")
	m.Git("commit", "-q", "--allow-empty", "-m", "change")
	return m.Git("rev-parse", "HEAD")
}

// Command prepares a command, for a test that needs to signal it or feed it.
func (m *Machine) Command(program string, args ...string) *exec.Cmd {
	if program == "imgkey" {
		program = shared.binary
	}
	if m.wrapper != nil {
		program, args = m.wrapper[0], slices.Concat(m.wrapper[1:], []string{program}, args)
	}
	// Not the test's context, which ends before its clean-ups run.
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = m.Dir, m.env, time.Second
	return cmd
}

// Process is a command that has been started.
type Process struct {
	*exec.Cmd
	tb             testing.TB
	stdout, stderr bytes.Buffer
}

// Start starts a command.
func (m *Machine) Start(program string, args ...string) *Process {
	m.tb.Helper()
	p := &Process{Cmd: m.Command(program, args...), tb: m.tb}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	Check(m.tb, p.Start())
	return p
}

// Result waits for the command to end.
func (p *Process) Result() Result {
	_ = p.Wait() // The exit code tells.
	return Result{
		Stdout: strings.TrimSpace(p.stdout.String()), Stderr: p.stderr.String(), Code: p.ProcessState.ExitCode(),
		tb: p.tb, command: strings.Join(p.Args, " "),
	}
}

// Run runs a command to its end, whatever its exit code.
func (m *Machine) Run(program string, args ...string) Result {
	m.tb.Helper()
	return m.Start(program, args...).Result()
}

// Imgkey runs imgkey, whatever its exit code.
func (m *Machine) Imgkey(args ...string) Result {
	m.tb.Helper()
	return m.Run("imgkey", args...)
}

// Output returns what a command that must succeed prints.
func (m *Machine) Output(program string, args ...string) string {
	m.tb.Helper()
	return m.Run(program, args...).OK().Stdout
}

// Docker returns what a docker command prints.
func (m *Machine) Docker(args ...string) string {
	m.tb.Helper()
	return m.Output("docker", args...)
}

// Git returns what a git command prints.
func (m *Machine) Git(args ...string) string {
	m.tb.Helper()
	return m.Output("git", args...)
}

// Sh returns what a shell script prints.
func (m *Machine) Sh(script string) string {
	m.tb.Helper()
	return m.Output("bash", "-euo", "pipefail", "-c", script)
}
