package testbed

import (
	"regexp"
	"strings"
	"testing"
)

// Blocks returns the fenced blocks of a page that are in a language and start with prefix.
func Blocks(tb testing.TB, page, language, prefix string) []string {
	tb.Helper()
	var found []string
	fenced := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```$")
	for _, match := range fenced.FindAllStringSubmatch(Read(tb, page), -1) {
		if strings.HasPrefix(match[1], prefix) {
			found = append(found, match[1])
		}
	}
	return found
}
