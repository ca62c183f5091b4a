// Command imgkey finds the container image that belongs to a checkout, and builds it only if there is none.
// This package turns flags into calls of package resolve, and their answers into text and exit codes.
package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// version is set by a release build.
var version string

func main() { os.Exit(run(os.Args)) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C does not wait for the clean-up.

	// A closed pipe would otherwise end the process at once, and leave its lease behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	app := newApp()
	err := app.RunContext(ctx, flagsFirst(app, args))
	if code, ofJob := errors.AsType[jobExit](err); ofJob {
		return int(code)
	}
	if err == nil && ctx.Err() == nil {
		return 0
	}
	log := ui.New(os.Stderr, ui.Quiet)
	if ctx.Err() != nil {
		log.Errorf("interrupted")
		return 1
	}
	if closed, ok := errors.AsType[*os.PathError](err); ok && closed.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE) {
		return 1 // Its reader has seen enough.
	}
	if log.Errorf("%s", fault.Redact(err.Error())); errors.Is(err, syscall.ENOSPC) {
		log.Errorf("the disk is full: make room, as with `imgkey prune`, or choose another with --cache-dir")
	}
	return exitCode(err)
}

// exitCode gives several errors the code of the one that says most about what to do next.
func exitCode(err error) int {
	// The library's own complaint, of a help topic. A program's exit code has the same method, and is not ours.
	_, fromLibrary := err.(cli.ExitCoder) //nolint:errorlint // Only the library's comes unwrapped.
	_, fromProgram := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, resolve.ErrInvalid) || fromLibrary && !fromProgram:
		return 2
	case errors.Is(err, resolve.ErrRegistry):
		return 4
	case errors.Is(err, resolve.ErrMiss):
		return 3
	}
	return 1
}

func newApp() *cli.App {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	app := &cli.App{
		Name:        "imgkey",
		Usage:       "find the container image that belongs to a checkout, and build it only if there is none",
		UsageText:   "imgkey COMMAND [IMAGE...] [flags]",
		Description: "Example:\n   docker run \"$(imgkey resolve ci)\"",
		Version:     version,
		Commands: []*cli.Command{
			resolveCommand(), keyCommand(), explainCommand(), planCommand(), lockCommand(), pullCommand(), runCommand(),
			exportCommand(), importCommand(), lsCommand(), pruneCommand(), verifyCommand(), initCommand(),
			completionCommand(), actionCommand(),
		},
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fault.Invalid("there is no command %q: see `imgkey --help`", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
	}
	return app
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fault.Invalid("%w: see `%s --help`", err, c.Command.HelpName)
}

// example formats the end of a command's help.
func example(lines string) string { return "\n\nExample:\n   " + lines }
