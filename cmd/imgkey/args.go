package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves the command to the front and its flags before its arguments, which is the only order that
// package cli parses. For `run`, each word that is meant for docker becomes a value of --docker-flag.
func flagsFirst(app *cli.App, args []string) []string {
	at := commandIndex(app, args)
	if at < 0 {
		return args
	}
	command := app.Command(args[at])
	isRun := command.Name == "run"
	start := []string{args[0], command.Name}
	rest := slices.Concat(args[1:at], args[at+1:])

	var flags, operands []string
	for len(rest) > 0 && rest[0] != "--" {
		word := rest[0]
		if !isFlag(word) {
			if isRun && len(operands) == 1 && !slices.Contains(rest, "--") {
				break // The job's command starts here, and the flags that follow are its own.
			}
			operands = append(operands, word)
			rest = rest[1:]
			continue
		}

		forDocker := isRun && findFlag(command, word) == nil && word != "--help"
		needsValue := takesNextWord(command, word)
		if forDocker {
			beforeLongFlag := len(rest) > 1 && strings.HasPrefix(rest[1], "--")
			needsValue = dockerTakesNextWord(word) && !beforeLongFlag
		}
		length := 1
		if needsValue {
			length = 2
		}
		if length > len(rest) {
			return append(start, word) // Package cli reports the missing value.
		}
		if forDocker {
			flags = append(flags, asDockerFlags(rest[:length])...)
		} else {
			flags = append(flags, rest[:length]...)
		}
		rest = rest[length:]
	}

	// Only `run` needs to see the user's own --, which parts the image from the job's command.
	if !isRun && len(rest) > 0 {
		rest = rest[1:]
	}
	return slices.Concat(start, flags, []string{"--"}, operands, rest)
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
