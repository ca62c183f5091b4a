package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/resolve"
)

// jobExit is the exit code of a job, which becomes imgkey's own.
type jobExit int

func (e jobExit) Error() string {
	return "the job ended with " + strconv.Itoa(int(e))
}

// runJob runs a job with the docker command. Once docker has started, it returns a jobExit, or not at all.
func runJob(ctx context.Context, resolver *resolve.Resolver, request resolve.JobRequest) error {
	name := dockerapi.Command()
	path, err := exec.LookPath(name)
	if err != nil {
		return fmt.Errorf("there is no %s command on PATH to run the image with: install Docker or Podman", name)
	}
	job, err := resolver.PrepareJob(ctx, request)
	if err != nil {
		return err
	}
	if job.Lazy {
		return runLazyJob(ctx, path, job)
	}
	// Becoming docker leaves the terminal, the signals and the exit code to it.
	resolver.Close()
	return syscall.Exec(path, append([]string{name}, job.Args...), os.Environ())
}

// runLazyJob runs docker as a child, since only afterwards can it be told whether the container had all its files.
func runLazyJob(ctx context.Context, dockerPath string, job *resolve.Job) error {
	// A signal is passed on to docker, and must not kill it through the context.
	docker := exec.CommandContext(context.WithoutCancel(ctx), dockerPath, job.Args...)
	code, runErr := runInForeground(docker)

	// If a file could not be fetched, that is the reason for whatever docker has reported.
	if err := job.Close(); err != nil {
		return err
	}
	if runErr != nil {
		return runErr
	}
	return jobExit(code)
}

// runInForeground runs cmd with this process's standard streams and signals, and returns its exit code.
func runInForeground(cmd *exec.Cmd) (int, error) {
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	// To read a terminal it must stay in our process group. Otherwise it leaves, so as to get each signal only once.
	onTerminal := isTerminal(os.Stdin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !onTerminal}

	signals := make(chan os.Signal, 8)
	signal.Notify(signals,
		os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go forwardSignals(signals, cmd.Process, onTerminal)

	_ = cmd.Wait() // ProcessState says how it ended.
	return shellExitCode(cmd.ProcessState), nil
}

func forwardSignals(signals <-chan os.Signal, to *os.Process, onTerminal bool) {
	for received := range signals {
		fromKeyboard := received == os.Interrupt || received == syscall.SIGQUIT
		if onTerminal && fromKeyboard {
			continue // The terminal has sent it to the whole process group.
		}
		_ = to.Signal(received) // It may have ended.
	}
}

// shellExitCode returns the exit code of a process as a shell would: 128+N if signal N killed it.
func shellExitCode(state *os.ProcessState) int {
	status := state.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
