// Command imgkey finds the container image that belongs to a checkout, and builds it only if there is none.
// This package turns flags into calls of package resolve, and their answers into text and exit codes.
package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// The exit codes. Scripts depend on them: see docs/reference/output.md.
const (
	exitOK       = 0
	exitFailure  = 1
	exitInvalid  = 2
	exitMiss     = 3
	exitRegistry = 4
)

func main() {
	os.Exit(run(os.Args))
}

// run runs a command line and returns its exit code.
func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C does not wait for the clean-up.

	// A closed pipe would otherwise end the process at once, and leave its lease behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err := parseAndRun(ctx, args)
	if code, ok := errors.AsType[jobExit](err); ok {
		return int(code)
	}
	if ctx.Err() != nil {
		ui.New(os.Stderr, ui.Quiet).Errorf("interrupted")
		return exitFailure
	}
	if err == nil {
		return exitOK
	}
	if isClosedStdout(err) {
		return exitFailure // A reader such as head has seen enough, and wants no message.
	}
	printError(err)
	return exitCode(err)
}

func parseAndRun(ctx context.Context, args []string) error {
	app := newApp()
	args, err := flagsFirst(app, args)
	if err != nil {
		return err
	}
	return app.RunContext(ctx, args)
}

func isClosedStdout(err error) bool {
	pathErr, ok := errors.AsType[*os.PathError](err)
	return ok && pathErr.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE)
}

func printError(err error) {
	log := ui.New(os.Stderr, ui.Quiet)
	log.Errorf("%s", fault.Redact(err.Error()))
	if errors.Is(err, syscall.ENOSPC) {
		log.Errorf("the disk is full: make room, as with `imgkey prune`, or choose another with --cache-dir")
	}
}

// exitCode maps an error to an exit code. If err joins several kinds, the one to fix first wins.
func exitCode(err error) int {
	switch {
	case errors.Is(err, resolve.ErrInvalid), isUnknownHelpTopic(err):
		return exitInvalid
	case errors.Is(err, resolve.ErrRegistry):
		return exitRegistry
	case errors.Is(err, resolve.ErrMiss):
		return exitMiss
	default:
		return exitFailure
	}
}

// isUnknownHelpTopic reports whether err is the one error that package cli makes by itself.
func isUnknownHelpTopic(err error) bool {
	if _, ok := errors.AsType[*exec.ExitError](err); ok {
		return false // The error of a failed program has an ExitCode method too.
	}
	_, ok := err.(cli.ExitCoder) //nolint:errorlint // Package cli does not wrap it.
	return ok
}
