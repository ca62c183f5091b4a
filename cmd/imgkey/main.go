// Command imgkey finds the container image that belongs to a checkout, and builds it only if there is none.
// This package turns flags into calls of package resolve, and their answers into text and exit codes.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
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
	// The library would spell out the help of every flag at each start, which is a tenth of a hit.
	cli.HelpPrinter, cli.FlagStringer = printHelp, func(flag cli.Flag) string { return flag.Names()[0] }
	app := &cli.App{
		Name:        "imgkey",
		UsageText:   "imgkey COMMAND [IMAGE...] [flags]",
		Description: "imgkey finds the container image that belongs to a checkout, and builds it only if there is none." + example("imgkey run ci -- make test"),
		Version:     version,
		Commands: slices.Concat(
			grouped("Get an image:", resolveCommand(), pullCommand(), runCommand(), exportCommand(), importCommand()),
			grouped("Understand it:", keyCommand(), explainCommand(), planCommand(), diffCommand()),
			grouped("Look after the cache:", lsCommand(), pruneCommand(), verifyCommand(), rollbackCommand(), promoteCommand()),
			grouped("Set up:", initCommand(), lockCommand(), doctorCommand(), completionCommand(), actionCommand()),
		),
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action: func(c *cli.Context) error {
			if word := c.Args().First(); c.Args().Present() {
				// What docker's users would type.
				meant := map[string]string{"build": "resolve", "push": "resolve", "shell": "run", "exec": "run", "images": "ls", "list": "ls"}[word]
				return fault.Invalid("there is no command %q: %s", word, nearOrHelp(cmp.Or(meant, word), commandNames(c.App), "imgkey"))
			}
			return cli.ShowAppHelp(c)
		},
	}
	return app
}

func grouped(heading string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category, command.OnUsageError, command.HideHelpCommand = heading, usageError, true
	}
	return commands
}

func commandNames(app *cli.App) (names []string) {
	for _, command := range app.VisibleCommands() {
		names = append(names, command.Name)
	}
	return names
}

func flagNames(command *cli.Command) (names []string) {
	for _, flag := range command.VisibleFlags() {
		names = append(names, dashed(flag.Names()[0]))
	}
	return names
}

func dashed(name string) string { return strings.Repeat("-", min(2, len(name))) + name }

func nearOrHelp(word string, choices []string, command string) string {
	bare := make([]string, len(choices))
	for i, choice := range choices {
		bare[i] = strings.TrimLeft(choice, "-")
	}
	if i := slices.Index(bare, ui.Nearest(word, bare)); i >= 0 {
		return "did you mean " + choices[i] + "?"
	}
	return "see `" + command + " --help`"
}

// usageError puts the complaints of package flag into our words.
func usageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return fault.Invalid("there is no flag %s: %s", dashed(name), nearOrHelp(name, flagNames(c.Command), c.Command.HelpName))
	}
	complaint := regexp.MustCompile(`^invalid (?:boolean )?value (".*") for (?:flag )?-(\S+): .*`).ReplaceAllString(err.Error(), "--$2 cannot be $1")
	complaint = regexp.MustCompile(`^flag needs an argument: -(.*)`).ReplaceAllString(complaint, "--$1 needs a value")
	return fault.Invalid("%s: see `%s --help`", complaint, c.Command.HelpName)
}

const exampleHeading = "\n\nExample:\n  "

// example formats the end of a command's help.
func example(lines string) string { return exampleHeading + lines }
