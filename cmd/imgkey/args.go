package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves the command to the front and its flags before its arguments, which is the only order that
// the library parses. For `run`, a flag that is not imgkey's becomes a value of --docker-flag.
func flagsFirst(app *cli.App, args []string) []string {
	at := commandIndex(app, args)
	if at < 0 {
		return args
	}
	command := app.Command(args[at])
	var flags, operands []string
	rest := slices.Concat(args[1:at], args[at+1:])
	for ; len(rest) > 0 && rest[0] != "--"; rest = rest[1:] {
		if !isFlag(rest[0]) {
			if command.Name == "run" && len(operands) == 1 && !slices.Contains(rest, "--") {
				break // A command starts here, and its flags are nobody else's.
			}
			operands = append(operands, rest[0])
			continue
		}
		known, takesValue := lookUpFlag(command.Flags, rest[0])
		forDocker := !known && command.Name == "run" && rest[0] != "--help"
		if forDocker {
			takesValue = dockerTakesValue(rest[0]) && (len(rest) == 1 || !strings.HasPrefix(rest[1], "--"))
		}
		words := rest[:1]
		if takesValue && !strings.Contains(rest[0], "=") {
			if len(rest) == 1 {
				return slices.Concat([]string{args[0], command.Name}, rest) // The library says what is missing.
			}
			words, rest = rest[:2], rest[1:]
		}
		for _, word := range words {
			if forDocker {
				word = "--" + dockerFlag + "=" + word
			}
			flags = append(flags, word)
		}
	}
	if command.Name != "run" && len(rest) > 0 {
		rest = rest[1:]
	}
	return slices.Concat([]string{args[0], command.Name}, flags, []string{"--"}, operands, rest)
}

// commandIndex finds the command behind any flags that come before it.
func commandIndex(app *cli.App, args []string) int {
	for i := 1; i < len(args); i++ {
		if !isFlag(args[i]) {
			if app.Command(args[i]) == nil {
				return -1
			}
			return i
		}
		if _, takesValue := lookUpFlag(app.Command("resolve").Flags, args[i]); takesValue && !strings.Contains(args[i], "=") {
			i++
		}
	}
	return -1
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func lookUpFlag(flags []cli.Flag, arg string) (known, takesValue bool) {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			_, isSwitch := flag.(*cli.BoolFlag)
			return true, !isSwitch
		}
	}
	return false, false
}

// dockerTakesValue reports whether a flag of `docker run` takes the next word. All do but its switches.
func dockerTakesValue(arg string) bool {
	if name, long := strings.CutPrefix(arg, "--"); long {
		return !slices.Contains([]string{
			"detach", "disable-content-trust", "init", "interactive", "no-healthcheck", "oom-kill-disable",
			"privileged", "publish-all", "read-only", "rm", "sig-proxy", "tty", "use-api-socket",
		}, name)
	}
	return len(strings.TrimLeft(arg[1:], "ditPq")) == 1
}
