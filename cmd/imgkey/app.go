package main

import (
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"
)

// version is set by a release build.
var version string

// newApp returns imgkey with all of its commands.
func newApp() *cli.App {
	cli.HelpPrinter = printHelp
	// By default package cli formats the help of every flag at each start, which takes a tenth of the time of a hit.
	cli.FlagStringer = func(flag cli.Flag) string { return flag.Names()[0] }

	return &cli.App{
		Name:      "imgkey",
		UsageText: "imgkey COMMAND [IMAGE...] [flags]",
		Description: "imgkey finds the container image that belongs to a checkout, " +
			"and builds it only if there is none." +
			example("imgkey run ci -- make test"),
		Version:      buildVersion(),
		Commands:     commands(),
		Action:       noCommand,
		OnUsageError: usageError,
		// A value may hold a comma.
		DisableSliceFlagSeparator: true,
		// By default package cli calls os.Exit for some errors. Exit codes are for run to choose.
		ExitErrHandler: func(*cli.Context, error) {},
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}

// commands returns the commands in the order in which help lists them.
func commands() []*cli.Command {
	return slices.Concat(
		commandGroup("Get an image:",
			resolveCommand(),
			pullCommand(),
			runCommand(),
			exportCommand(),
			importCommand(),
		),
		commandGroup("Understand it:",
			keyCommand(),
			explainCommand(),
			planCommand(),
			inspectCommand(),
			diffCommand(),
		),
		commandGroup("Look after the cache:",
			lsCommand(),
			pruneCommand(),
			verifyCommand(),
			rollbackCommand(),
			promoteCommand(),
		),
		commandGroup("Set up:",
			initCommand(),
			lockCommand(),
			doctorCommand(),
			completionCommand(),
			actionCommand(),
			stepCommand(),
		),
	)
}

// commandGroup puts commands under a heading of the help, and gives them the settings that all commands share.
func commandGroup(heading string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = heading
		command.OnUsageError = usageError
		command.HideHelpCommand = true
	}
	return commands
}

// noCommand runs when the first argument is missing, or names no command.
func noCommand(c *cli.Context) error {
	if c.Args().Present() {
		return unknownCommand(c.App, c.Args().First())
	}
	return cli.ShowAppHelp(c)
}

func commandNames(app *cli.App) []string {
	var names []string
	for _, command := range app.VisibleCommands() {
		names = append(names, command.Name)
	}
	return names
}

// flagNames returns a command's flags as they are typed.
func flagNames(command *cli.Command) []string {
	var names []string
	for _, flag := range command.VisibleFlags() {
		names = append(names, dashed(flag.Names()[0]))
	}
	return names
}

// dashed returns a flag's name as it is typed: -f, or --file.
func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
