// Package gitsource pins and fetches the git repositories that builds take as contexts. It knows nothing of images.
package gitsource

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

var patterns = sync.OnceValue(func() (p struct{ pull, commit, release, ref *regexp.Regexp }) {
	p.pull = regexp.MustCompile(`^#(\d+)$`)
	p.commit = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	p.release = regexp.MustCompile(`^v?(\d+(?:\.\d+)+(?:\.post\d+)?)$`)
	p.ref = regexp.MustCompile(`^[^-+^\x00-\x20:?*\[\\~][^\x00-\x20:?*\[\\~^]*$`)
	return p
})

// IsRef reports whether text can be a ref, and cannot be taken for an option or a refspec.
func IsRef(text string) bool { return patterns().ref.MatchString(text) }

// RefInPinFile returns the ref that a pin file gives: its last line that is not blank or a comment.
// #123 is no comment, but a pull request.
func RefInPinFile(content []byte) string {
	for _, line := range slices.Backward(strings.Split(strings.TrimPrefix(string(content), "\uFEFF"), "\n")) {
		if line = strings.TrimSpace(line); line != "" && (line[0] != '#' || patterns().pull.MatchString(line)) {
			return line
		}
	}
	return ""
}

// candidates returns the full names that a ref may stand for, in git's order of preference.
func candidates(ref string) []string {
	if pull := patterns().pull.FindStringSubmatch(ref); pull != nil {
		ref = "pull/" + pull[1] + "/head"
	}
	return []string{ref, "refs/" + ref, "refs/tags/" + ref, "refs/heads/" + ref, "refs/tags/v" + ref}
}

// Release returns the part of a version that is fit for a tag: all before its local part.
func Release(version string) string {
	release, _, _ := strings.Cut(version, "+")
	return release
}
