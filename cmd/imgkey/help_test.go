package main

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	for _, command := range newApp().Commands {
		_, example, _ := strings.Cut(command.Description, exampleHeading)
		if !strings.Contains(example, "imgkey "+command.Name) {
			t.Errorf("%s has the example %q", command.Name, example)
		}
	}
}

func TestHelpListsEveryFlag(t *testing.T) {
	for _, command := range newApp().Commands {
		help := commandHelp(command)
		for _, name := range flagNames(command) {
			if !strings.Contains(help, "\n  "+name) {
				t.Errorf("the help of %s lacks %s: give the flag a group", command.Name, name)
			}
		}
	}
}

func TestHelpFitsATerminal(t *testing.T) {
	app := newApp()
	help := appHelp(app)
	for _, command := range app.Commands {
		help += commandHelp(command)
	}
	for line := range strings.SplitSeq(help, "\n") {
		if utf8.RuneCountInString(line) > helpWidth {
			t.Errorf("too wide: %s", line)
		}
	}
}
