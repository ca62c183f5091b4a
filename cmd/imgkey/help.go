package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// helpWidth is the column at which help wraps.
const helpWidth = 100

// exampleHeading parts a command's description from its example.
const exampleHeading = "\n\nExample:\n  "

// example returns the end of a command's description.
func example(commandLine string) string {
	return exampleHeading + commandLine
}

// printHelp replaces the help of package cli, which does not wrap.
func printHelp(w io.Writer, _ string, subject any) {
	switch subject := subject.(type) {
	case *cli.App:
		fmt.Fprint(w, appHelp(subject))
	case *cli.Command:
		fmt.Fprint(w, commandHelp(subject))
	}
}

func appHelp(app *cli.App) string {
	var help strings.Builder
	fmt.Fprintf(&help, "Usage: %s\n\n", app.UsageText)
	help.WriteString(formatDescription(app.Description))

	heading := ""
	for _, command := range app.VisibleCommands() {
		if command.Category == "" {
			continue // The help command, which package cli adds.
		}
		if command.Category != heading {
			heading = command.Category
			fmt.Fprintf(&help, "\n%s\n", heading)
		}
		help.WriteString(wrap(fmt.Sprintf("  %-12s", command.Name), command.Usage))
	}
	help.WriteString("\n`imgkey COMMAND --help` lists a command's flags, and `imgkey --version` prints the version.\n")
	return help.String()
}

func commandHelp(command *cli.Command) string {
	var help strings.Builder
	fmt.Fprintf(&help, "Usage: %s\n\n", synopsis(command))
	help.WriteString(formatDescription(sentence(command.Usage) + " " + command.Description))

	for _, group := range slices.Concat([]string{ownGroup}, sharedGroups, rareGroups) {
		flags := flagsIn(command, group)
		if len(flags) == 0 {
			continue
		}
		fmt.Fprintf(&help, "\n%s\n", group)
		for _, flag := range flags {
			name, usage := describeFlag(flag)
			help.WriteString(wrap(fmt.Sprintf("  %-30s  ", name), usage))
		}
	}
	return help.String()
}

func synopsis(command *cli.Command) string {
	return strings.TrimSpace("imgkey " + command.Name + " " + command.ArgsUsage)
}

// formatDescription wraps a description, but not its example.
func formatDescription(description string) string {
	text, commandLine, _ := strings.Cut(description, exampleHeading)
	return strings.TrimSuffix(wrap("", text), "\n") + example(commandLine) + "\n"
}

// sentence gives a phrase a capital letter and a full stop.
func sentence(phrase string) string {
	return strings.ToUpper(phrase[:1]) + phrase[1:] + "."
}

// flagsIn returns the flags of a command that help lists under a heading.
func flagsIn(command *cli.Command, group string) []cli.Flag {
	var flags []cli.Flag
	for _, flag := range command.VisibleFlags() {
		if flag.(cli.CategorizableFlag).GetCategory() == group {
			flags = append(flags, flag)
		}
	}
	return flags
}

// describeFlag returns a flag as it is typed, such as "--file, -f PATH", and what it does.
func describeFlag(flag cli.Flag) (name, usage string) {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, dashed(name))
	}
	name = strings.Join(names, ", ")

	doc := flag.(cli.DocGenerationFlag)
	usage = doc.GetUsage()
	if doc.TakesValue() {
		// The word in backquotes names the value.
		if parts := strings.Split(usage, "`"); len(parts) > 2 {
			name += " " + parts[1]
			usage = strings.Join(parts, "")
		}
		if value := strings.Trim(doc.GetDefaultText(), `"`); value != "" && value != "0s" {
			usage += " (default: " + value + ")"
		}
	}
	for _, variable := range doc.GetEnvVars() {
		usage += " [$" + variable + "]"
	}
	return name, usage
}

// wrap breaks text into lines of at most helpWidth. The first starts with head, and the others are indented as far.
func wrap(head, text string) string {
	var wrapped strings.Builder
	line := head
	for word := range strings.FieldsSeq(text) {
		hasWords := len(line) > len(head)
		if hasWords && len(line)+len(word) > helpWidth {
			fmt.Fprintln(&wrapped, strings.TrimRight(line, " "))
			line = strings.Repeat(" ", len(head))
		}
		line += word + " "
	}
	fmt.Fprintln(&wrapped, strings.TrimRight(line, " "))
	return wrapped.String()
}
