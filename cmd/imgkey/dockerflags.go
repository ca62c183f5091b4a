package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// dockerFlag is the hidden flag of `imgkey run` that carries each word for `docker run`.
const dockerFlag = "docker-flag"

// shortDockerSwitches are the letters of `docker run` that take no value.
const shortDockerSwitches = "ditPq"

// longDockerSwitches are the long flags of `docker run` that take no value. Every other flag takes one.
var longDockerSwitches = []string{
	"detach", "disable-content-trust", "init", "interactive", "no-healthcheck", "oom-kill-disable",
	"privileged", "publish-all", "read-only", "rm", "sig-proxy", "tty", "use-api-socket",

	// Only Podman has these.
	"env-host", "http-proxy", "no-hostname", "no-hosts", "passwd", "read-only-tmpfs", "replace", "rmi", "rootfs",
	"tls-verify", "unsetenv-all",
}

// isForDocker reports whether the flag that words start with is not one of the command's own.
func isForDocker(run *cli.Command, words []string) bool {
	flag := words[0]
	// With a value, -h is docker's --hostname.
	isHelp := flag == "--help" || flag == "-h" && len(words) == 1
	return !isHelp && findFlag(run, flag) == nil
}

// nextDockerFlag returns the flag of `docker run` that words start with, and its value if that is a word of its own.
// As with docker itself, the value is whatever comes next, even if it looks like a flag. Only -- is never one.
func nextDockerFlag(run *cli.Command, words []string) ([]string, error) {
	flag := words[0]
	if err := checkForTypo(run, flag); err != nil {
		return nil, err
	}
	if !dockerTakesNextWord(flag) {
		return words[:1], nil
	}
	if len(words) == 1 || words[1] == "--" {
		// Docker would take the image for the value, and then pull an image named after the job's command.
		return nil, fault.Invalid("%s goes to `docker run`, where it needs a value: "+
			"see `imgkey run --help` for imgkey's own flags", flag)
	}
	return words[:2], nil
}

// checkForTypo refuses a flag that is spelled almost like a switch of the command, which none of docker's is.
func checkForTypo(run *cli.Command, flag string) error {
	name, isLong := strings.CutPrefix(flag, "--")
	if !isLong {
		return nil
	}
	name, _, _ = strings.Cut(name, "=")

	var switches []string
	for _, own := range run.Flags {
		if isSwitch(own) {
			switches = append(switches, own.Names()[0])
		}
	}
	if nearest := ui.Nearest(name, switches); nearest != "" {
		return fault.Invalid("there is no flag --%s: did you mean --%s?", name, nearest)
	}
	return nil
}

// dockerTakesNextWord reports whether the value of a flag of `docker run` is the next word.
func dockerTakesNextWord(flag string) bool {
	if strings.Contains(flag, "=") {
		return false
	}
	if name, ok := strings.CutPrefix(flag, "--"); ok {
		return !slices.Contains(longDockerSwitches, name)
	}
	// Letters may be run together. The -v of -itv takes the next word, and that of -v/data has its value.
	afterSwitches := strings.TrimLeft(flag[1:], shortDockerSwitches)
	return len(afterSwitches) == 1
}

// asDockerFlags makes each word a value of dockerFlag.
func asDockerFlags(words []string) []string {
	var flags []string
	for _, word := range words {
		flags = append(flags, "--"+dockerFlag+"="+word)
	}
	return flags
}
