package main

import (
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// dockerFlag is the hidden flag of `imgkey run` that carries each word for `docker run`.
const dockerFlag = "docker-flag"

// shortDockerSwitches are the letters of `docker run` that take no value.
const shortDockerSwitches = "ditPq"

// longDockerSwitches are the long flags of `docker run` that take no value.
var longDockerSwitches = []string{
	"detach", "disable-content-trust", "init", "interactive", "no-healthcheck", "oom-kill-disable",
	"privileged", "publish-all", "read-only", "rm", "sig-proxy", "tty", "use-api-socket",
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

// checkForSlips refuses two mistakes among the words for docker: a letter that lacks its value, for which docker
// would take the image, and a typo of one of imgkey's own switches.
func checkForSlips(words []string) error {
	for i, word := range words {
		lacksValue := i+1 == len(words) || strings.HasPrefix(words[i+1], "--")
		if len(word) == 2 && isFlag(word) && dockerTakesNextWord(word) && lacksValue {
			return fault.Invalid("%s goes to `docker run`, where it needs a value: "+
				"see `imgkey run --help` for imgkey's own flags", word)
		}
		name, isLong := strings.CutPrefix(word, "--")
		name, _, _ = strings.Cut(name, "=")
		nearest := ui.Nearest(name, []string{"lazy", "no-push", "build", "as-me"})
		if isLong && nearest != "" {
			return fault.Invalid("there is no flag --%s: did you mean --%s?", name, nearest)
		}
	}
	return nil
}
