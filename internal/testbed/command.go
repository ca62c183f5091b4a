package testbed

import (
	"bytes"
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// Command prepares a command, for a test that needs to signal it or feed it.
func (m *Machine) Command(program string, args ...string) *exec.Cmd {
	if program == "imgkey" {
		program = shared.binary
	}
	argv := slices.Concat(m.wrapper, []string{program}, args)

	// Not the test's context, which ends before its clean-ups run.
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	cmd.Dir = m.Dir
	cmd.Env = m.env
	cmd.WaitDelay = time.Second // A child that outlives it may hold its output open.
	return cmd
}

// Process is a command that has been started.
type Process struct {
	*exec.Cmd
	tb     testing.TB
	stdout bytes.Buffer
	stderr bytes.Buffer
}

// Start starts a command.
func (m *Machine) Start(program string, args ...string) *Process {
	m.tb.Helper()
	p := &Process{Cmd: m.Command(program, args...), tb: m.tb}
	p.Stdout = &p.stdout
	p.Stderr = &p.stderr
	Check(m.tb, p.Start())
	return p
}

// Result waits for the command to end.
func (p *Process) Result() Result {
	_ = p.Wait() // The result has the exit code.
	return Result{
		Stdout:  strings.TrimSpace(p.stdout.String()),
		Stderr:  p.stderr.String(),
		Code:    p.ProcessState.ExitCode(),
		tb:      p.tb,
		command: strings.Join(p.Args, " "),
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
