// Package gitsource pins and fetches the git repositories that builds take as contexts. It knows nothing of images.
package gitsource

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	pullRequestPattern = lazyRegexp(`^#(\d+)$`)
	commitPattern      = lazyRegexp(`^[0-9a-f]{7,64}$`)
	releaseTagPattern  = lazyRegexp(`^v?(\d+(?:\.\d+)+(?:\.post\d+)?)$`)
	refPattern         = lazyRegexp(`^[^-+^\x00-\x20:?*\[\\~][^\x00-\x20:?*\[\\~^]*$`)
)

// lazyRegexp compiles a pattern on first use, so that it adds nothing to the start of other commands.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// IsRef reports whether text can be a ref, and cannot be taken for an option or a refspec.
func IsRef(text string) bool {
	return refPattern().MatchString(text)
}

// RefInPinFile returns the ref that a pin file gives: its last line that is not blank or a comment.
// A line such as #123 is a pull request, and not a comment.
func RefInPinFile(content []byte) string {
	const byteOrderMark = "\uFEFF"
	lines := strings.Split(strings.TrimPrefix(string(content), byteOrderMark), "\n")
	for _, line := range slices.Backward(lines) {
		line = strings.TrimSpace(line)
		isComment := strings.HasPrefix(line, "#") && !pullRequestPattern().MatchString(line)
		if line != "" && !isComment {
			return line
		}
	}
	return ""
}

// fullNames returns the names that a ref may stand for, in git's order of preference.
// The last lets a version such as 2.0.1 find the tag v2.0.1.
func fullNames(ref string) []string {
	if match := pullRequestPattern().FindStringSubmatch(ref); match != nil {
		ref = "pull/" + match[1] + "/head"
	}
	return []string{ref, "refs/" + ref, "refs/tags/" + ref, "refs/heads/" + ref, "refs/tags/v" + ref}
}

// releaseOfTag returns 2.0.1 for refs/tags/v2.0.1, or "" if name is not a release's tag.
func releaseOfTag(name string) string {
	match := releaseTagPattern().FindStringSubmatch(strings.TrimPrefix(name, "refs/tags/"))
	if match == nil {
		return ""
	}
	return match[1]
}

// Release returns a version without its local part, which follows a "+" and so cannot be in an image's tag.
func Release(version string) string {
	release, _, _ := strings.Cut(version, "+")
	return release
}
