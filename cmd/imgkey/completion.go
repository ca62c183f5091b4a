package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// Each shell passes the words up to the cursor to `imgkey completion words`, and offers files if it gets none.
var completionScripts = map[string]string{
	"bash": `_imgkey() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  local current=${words[${#words[@]}-1]} IFS=$'\n'
  COMPREPLY=($(imgkey completion words -- "${words[@]:1}"))
  [[ $current == *:* ]] && COMPREPLY=("${COMPREPLY[@]#"${current%:*}:"}")
  return 0
}
complete -o default -F _imgkey imgkey`,
	"zsh": `#compdef imgkey
_imgkey() {
  local -a found
  found=(${(f)"$(imgkey completion words -- "${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _imgkey ]]; then _imgkey; else compdef _imgkey imgkey; fi`,
	"fish": `function __imgkey_words
  set -l current (commandline -ct)
  imgkey completion words -- (commandline -opc)[2..] "$current"
end
complete -c imgkey -f -n '__imgkey_words | string length -q' -a '(__imgkey_words)'`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the script that completes commands, flags and images in a shell",
		ArgsUsage:   "bash|zsh|fish",
		Description: "Load it from the shell's start-up file." + example("source <(imgkey completion bash)"),
		Action: func(c *cli.Context) error {
			if c.Args().First() == "words" && c.NArg() > 1 {
				words := c.Args().Tail()
				current := words[len(words)-1]
				return printLines(c.App.Writer, slices.DeleteFunc(candidates(c, words), func(word string) bool { return !strings.HasPrefix(word, current) }))
			}
			script, ok := completionScripts[c.Args().First()]
			if !ok {
				return fault.Invalid("completion takes bash, zsh or fish")
			}
			_, err := fmt.Fprintln(c.App.Writer, script)
			return err
		},
	}
}

// candidates returns what the last of the words could be.
func candidates(c *cli.Context, words []string) (found []string) {
	command := c.App.Command(words[0])
	if len(words) == 1 || command == nil {
		return commandNames(c.App)
	}
	previous := words[len(words)-2]
	switch _, isValue := lookUpFlag(command.Flags, previous); {
	case isValue && isFlag(previous):
	case strings.HasPrefix(words[len(words)-1], "-"):
		found = flagNames(command)
	case strings.Contains(command.ArgsUsage, "IMAGE"):
		if resolver, err := resolve.Open(c.Context, resolve.Options{CacheDir: os.Getenv("IMGKEY_CACHE_DIR")}); err == nil {
			defer resolver.Close()
			found = resolver.Names()
		}
	}
	return found
}
