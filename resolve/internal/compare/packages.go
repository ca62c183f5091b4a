package compare

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	dpkgStatus = "var/lib/dpkg/status"
	// maxDatabase is many times that of a system with all of a desktop.
	maxDatabase = 64 << 20
)

// conda and pip have each package's name and version in a file's name, so nothing of theirs is read.
var named = sync.OnceValue(func() map[string]*regexp.Regexp {
	return map[string]*regexp.Regexp{
		"conda": regexp.MustCompile(`^(.*)/conda-meta/([^/]+)-([^-/]+-[^-/]+)\.json$`),
		"pip":   regexp.MustCompile(`^(.*)/(?:site|dist)-packages/([^-/]+)-([^-/]+)(?:-py[^/]+)?\.(?:dist|egg)-info$`),
	}
})

// packagesIn returns versions by "MANAGER NAME". A package that several environments have gets all of its versions.
func packagesIn(files listing, status []byte) map[string]string {
	versions := map[string][]string{}
	for file := range files {
		for manager, pattern := range named() {
			if !strings.HasSuffix(file, ".json") && !strings.HasSuffix(file, "-info") {
				break
			}
			if parts := pattern.FindStringSubmatch(file); parts != nil {
				versions[manager+" "+parts[2]] = append(versions[manager+" "+parts[2]], parts[3])
			}
		}
	}
	for paragraph := range strings.SplitSeq(string(status), "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(paragraph) {
			name, value, _ := strings.Cut(line, ": ")
			fields[name] = strings.TrimSpace(value)
		}
		if strings.HasSuffix(fields["Status"], " installed") {
			versions["deb "+fields["Package"]] = append(versions["deb "+fields["Package"]], fields["Version"])
		}
	}
	joined := map[string]string{}
	for name, all := range versions {
		joined[name] = strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), ", ")
	}
	return joined
}
