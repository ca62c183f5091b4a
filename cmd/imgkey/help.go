package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const helpWidth = 100

// printHelp takes the place of the library's, which does not wrap.
func printHelp(w io.Writer, _ string, subject any) {
	switch subject := subject.(type) {
	case *cli.App:
		fmt.Fprint(w, appHelp(subject))
	case *cli.Command:
		fmt.Fprint(w, commandHelp(subject))
	}
}

// wrap breaks text into lines, the first after head and the others indented as far.
func wrap(head, text string) string {
	lines := []string{head}
	for word := range strings.FieldsSeq(text) {
		if last := &lines[len(lines)-1]; len(*last) > len(head) && len(*last)+len(word) > helpWidth {
			lines = append(lines, strings.Repeat(" ", len(head))+word+" ")
		} else {
			*last += word + " "
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n") + "\n"
}

func describe(description string) string {
	text, example, _ := strings.Cut(description, exampleHeading)
	return wrap("", text) + exampleHeading[1:] + example + "\n"
}

func appHelp(app *cli.App) string {
	help := "Usage: " + app.UsageText + "\n\n" + describe(app.Description)
	group := ""
	for _, command := range app.VisibleCommands() {
		if command.Category == "" {
			continue // It is the library's own help.
		}
		if command.Category != group {
			group, help = command.Category, help+"\n"+command.Category+"\n"
		}
		help += wrap(fmt.Sprintf("  %-12s", command.Name), command.Usage)
	}
	return help + "\n`imgkey COMMAND --help` lists a command's flags, and `imgkey --version` prints the version.\n"
}

func commandHelp(command *cli.Command) string {
	help := strings.TrimSpace("Usage: imgkey "+command.Name+" "+command.ArgsUsage) + "\n\n" + describe(sentence(command.Usage)+" "+command.Description)
	for _, group := range []string{"", placeGroup, registryGroup, imageGroup, builderGroup, outputGroup} {
		heading := "\n" + cmp.Or(group, "Flags:") + "\n"
		for _, flag := range flagsIn(command, group) {
			name, usage := spellFlag(flag)
			help, heading = help+heading+wrap(fmt.Sprintf("  %-30s  ", name), usage), ""
		}
	}
	return help
}

func sentence(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] + "." }

func flagsIn(command *cli.Command, group string) []cli.Flag {
	return slices.DeleteFunc(command.VisibleFlags(), func(flag cli.Flag) bool {
		return flag == cli.HelpFlag || flag.(cli.CategorizableFlag).GetCategory() != group
	})
}

// spellFlag returns a flag as it is typed, and what it does.
func spellFlag(flag cli.Flag) (name, usage string) {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, dashed(name))
	}
	documented := flag.(cli.DocGenerationFlag)
	name, usage = strings.Join(names, ", "), documented.GetUsage()
	if parts := strings.Split(usage, "`"); documented.TakesValue() && len(parts) > 2 {
		name, usage = name+" "+parts[1], strings.Join(parts, "")
	}
	if value := strings.Trim(documented.GetDefaultText(), `"`); documented.TakesValue() && value != "" && value != "0s" {
		usage += " (default: " + value + ")"
	}
	for _, variable := range documented.GetEnvVars() {
		usage += " [$" + variable + "]"
	}
	return name, usage
}
