package compare

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// dpkgStatusPath is dpkg's database of packages.
const dpkgStatusPath = "var/lib/dpkg/status"

// conda and pip have each package's name and version in a path, so none of their files is read.
var (
	// condaPattern captures the name, and the version with the build, from ENV/conda-meta/NAME-VERSION-BUILD.json.
	condaPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^.*/conda-meta/([^/]+)-([^-/]+-[^-/]+)\.json$`)
	})
	// pipPattern captures the name and the version from LIB/site-packages/NAME-VERSION.dist-info and the like.
	pipPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^.*/(?:site|dist)-packages/([^-/]+)-([^-/]+)(?:-py[^/]+)?\.(?:dist|egg)-info$`)
	})
)

// installed is a package in an image.
type installed struct {
	manager string
	name    string
	version string
}

// packagesIn returns the versions of an image's packages, by "MANAGER NAME".
// A package that is in several environments gets all of its versions.
func packagesIn(files listing, dpkgStatus []byte) map[string]string {
	packages := debPackages(dpkgStatus)
	for name := range files {
		if p, ok := packageAt(name); ok {
			packages = append(packages, p)
		}
	}

	versions := map[string][]string{}
	for _, p := range packages {
		key := p.manager + " " + p.name
		versions[key] = append(versions[key], p.version)
	}
	joined := map[string]string{}
	for key, all := range versions {
		slices.Sort(all)
		joined[key] = strings.Join(slices.Compact(all), ", ")
	}
	return joined
}

// packageAt returns the conda or pip package whose record is at a path.
// It looks at the suffix first, because an image has too many paths to match each against a pattern.
func packageAt(path string) (installed, bool) {
	switch {
	case strings.HasSuffix(path, ".json"):
		return matchPackage("conda", condaPattern(), path)
	case strings.HasSuffix(path, "-info"):
		return matchPackage("pip", pipPattern(), path)
	default:
		return installed{}, false
	}
}

func matchPackage(manager string, pattern *regexp.Regexp, path string) (installed, bool) {
	match := pattern.FindStringSubmatch(path)
	if match == nil {
		return installed{}, false
	}
	return installed{manager: manager, name: match[1], version: match[2]}, true
}

// debPackages returns the installed packages in dpkg's database, which has a paragraph of fields for each.
func debPackages(status []byte) []installed {
	var packages []installed
	for paragraph := range strings.SplitSeq(string(status), "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(paragraph) {
			name, value, _ := strings.Cut(line, ": ")
			fields[name] = strings.TrimSpace(value)
		}
		if strings.HasSuffix(fields["Status"], " installed") {
			packages = append(packages, installed{manager: "deb", name: fields["Package"], version: fields["Version"]})
		}
	}
	return packages
}
