package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// unknownCommand returns the error for a word that names no command.
func unknownCommand(app *cli.App, word string) error {
	hint := suggest(fromDockerCommand(word), commandNames(app), "imgkey")
	return fault.Invalid("there is no command %q: %s", word, hint)
}

// fromDockerCommand translates what a user of docker would type. Other words stay as they are.
func fromDockerCommand(word string) string {
	switch word {
	case "build", "push":
		return "resolve"
	case "shell", "exec":
		return "run"
	case "images", "list":
		return "ls"
	default:
		return word
	}
}

// usageError rewords an error of package flag, which writes every flag with one dash and offers no help.
func usageError(c *cli.Context, err error, _ bool) error {
	message := err.Error()
	if name, ok := strings.CutPrefix(message, "flag provided but not defined: -"); ok {
		hint := suggest(name, flagNames(c.Command), c.Command.HelpName)
		return fault.Invalid("there is no flag %s: %s", dashed(name), hint)
	}

	invalidValue := regexp.MustCompile(`^invalid (?:boolean )?value (".*") for (?:flag )?-(\S+): .*`)
	message = invalidValue.ReplaceAllString(message, "--$2 cannot be $1")
	if name, ok := strings.CutPrefix(message, "flag needs an argument: -"); ok {
		message = "--" + name + " needs a value"
	}
	return fault.Invalid("%s: see `%s --help`", message, c.Command.HelpName)
}

// suggest names the choice that word is a likely typo of, or else points to the command's help.
// The dashes of the choices do not count.
func suggest(word string, choices []string, command string) string {
	undashed := make([]string, len(choices))
	for i, choice := range choices {
		undashed[i] = strings.TrimLeft(choice, "-")
	}
	nearest := ui.Nearest(word, undashed)
	if nearest == "" {
		return "see `" + command + " --help`"
	}
	return "did you mean " + choices[slices.Index(undashed, nearest)] + "?"
}
