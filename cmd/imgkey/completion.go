package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// Each script passes the words up to the cursor to `imgkey completion words`, and offers files if that prints nothing.
const (
	bashCompletion = `_imgkey() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  local current=${words[${#words[@]}-1]} IFS=$'\n'
  COMPREPLY=($(imgkey completion words -- "${words[@]:1}"))
  [[ $current == *:* ]] && COMPREPLY=("${COMPREPLY[@]#"${current%:*}:"}")
  return 0
}
complete -o default -F _imgkey imgkey`

	zshCompletion = `#compdef imgkey
_imgkey() {
  local -a found
  found=(${(f)"$(imgkey completion words -- "${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _imgkey ]]; then _imgkey; else compdef _imgkey imgkey; fi`

	fishCompletion = `function __imgkey_words
  set -l current (commandline -ct)
  imgkey completion words -- (commandline -opc)[2..] "$current"
end
complete -c imgkey -f -n '__imgkey_words | string length -q' -a '(__imgkey_words)'`
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the script that completes commands, flags and images in a shell",
		ArgsUsage:   "bash|zsh|fish",
		Description: "Load it from the shell's start-up file." + example("source <(imgkey completion bash)"),
		Action:      runCompletion,
	}
}

func runCompletion(c *cli.Context) error {
	if c.Args().First() == "words" && c.NArg() > 1 {
		return printLines(c.App.Writer, completions(c, c.Args().Tail()))
	}
	script, err := completionScript(c.Args().First())
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.App.Writer, script)
	return err
}

func completionScript(shell string) (string, error) {
	switch shell {
	case "bash":
		return bashCompletion, nil
	case "zsh":
		return zshCompletion, nil
	case "fish":
		return fishCompletion, nil
	default:
		return "", fault.Invalid("completion takes bash, zsh or fish")
	}
}

// completions returns the ways in which the last of the words can be finished.
func completions(c *cli.Context, words []string) []string {
	current := words[len(words)-1]
	var matching []string
	for _, candidate := range candidates(c, words) {
		if strings.HasPrefix(candidate, current) {
			matching = append(matching, candidate)
		}
	}
	return matching
}

// candidates returns all that can stand in the place of the last of the words.
func candidates(c *cli.Context, words []string) []string {
	command := c.App.Command(words[0])
	if len(words) == 1 || command == nil {
		return commandNames(c.App)
	}
	previous := words[len(words)-2]
	current := words[len(words)-1]
	switch {
	case isFlag(previous) && takesValue(command, previous):
		return nil // The shell offers files.
	case strings.HasPrefix(current, "-"):
		return flagNames(command)
	case strings.Contains(command.ArgsUsage, "IMAGE"):
		return imageNames(c)
	default:
		return nil
	}
}

// imageNames returns the images of the project in the working directory, or none if it does not open.
func imageNames(c *cli.Context) []string {
	resolver, err := resolve.Open(c.Context, resolve.Options{CacheDir: os.Getenv("IMGKEY_CACHE_DIR")})
	if err != nil {
		return nil
	}
	defer resolver.Close()
	return resolver.Names()
}
