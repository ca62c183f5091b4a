package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves the command to the front and its flags before its arguments, which is the only order that
// package cli parses. For `run`, each word that is meant for docker becomes a value of --docker-flag.
func flagsFirst(app *cli.App, args []string) ([]string, error) {
	at := commandIndex(app, args)
	if at < 0 {
		return args, nil
	}
	command := app.Command(args[at])
	if command.SkipFlagParsing {
		return args, nil
	}
	isRun := command.Name == "run"
	start := []string{args[0], command.Name}
	afterName := args[at+1:]
	rest := slices.Concat(args[1:at], afterName)

	var flags, operands []string
	for len(rest) > 0 && rest[0] != "--" {
		word := rest[0]
		if isRun && startsJobCommand(operands, rest) {
			break
		}
		used := 1
		switch {
		case !isFlag(word):
			operands = append(operands, word)
		case isRun && isForDocker(command, rest):
			candidates := rest
			if len(rest) == len(afterName)+1 {
				candidates = rest[:1] // What the user typed next is the command's name, which is not a value.
			}
			words, err := nextDockerFlag(command, candidates)
			if err != nil {
				return nil, err
			}
			flags = append(flags, asDockerFlags(words)...)
			used = len(words)
		case !takesNextWord(command, word):
			flags = append(flags, word)
		case len(rest) == 1:
			return append(start, word), nil // Package cli reports the missing value.
		default:
			flags = append(flags, word, rest[1])
			used = 2
		}
		rest = rest[used:]
	}

	// Only `run` needs to see the user's own --, which parts the image from the job's command.
	if !isRun && len(rest) > 0 {
		rest = rest[1:]
	}
	return slices.Concat(start, flags, []string{"--"}, operands, rest), nil
}

// startsJobCommand reports whether rest is a job's command that the user put no -- before. Its flags are its own.
func startsJobCommand(operands, rest []string) bool {
	return len(operands) == 1 && !isFlag(rest[0]) && !slices.Contains(rest, "--")
}

// commandIndex returns the index of the command's name, which may come after flags, or -1 if there is none.
func commandIndex(app *cli.App, args []string) int {
	// The command is not known yet, so the flags are taken for those of resolve, which has all the shared ones.
	resolve := app.Command("resolve")
	for i := 1; i < len(args); i++ {
		switch {
		case !isFlag(args[i]) && app.Command(args[i]) != nil:
			return i
		case !isFlag(args[i]):
			return -1
		case takesNextWord(resolve, args[i]):
			i++
		}
	}
	return -1
}

func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-'
}

// findFlag returns the flag of a command that a word such as --file or -f=x sets, or nil.
func findFlag(command *cli.Command, word string) cli.Flag {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

// isSwitch reports whether a flag has no value.
func isSwitch(flag cli.Flag) bool {
	_, ok := flag.(*cli.BoolFlag)
	return ok
}

// takesValue reports whether word is a flag of the command that has a value.
func takesValue(command *cli.Command, word string) bool {
	flag := findFlag(command, word)
	return flag != nil && !isSwitch(flag)
}

// takesNextWord reports whether word is a flag of the command whose value is the next word.
func takesNextWord(command *cli.Command, word string) bool {
	return takesValue(command, word) && !strings.Contains(word, "=")
}
