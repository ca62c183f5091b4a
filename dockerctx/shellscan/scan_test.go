package shellscan

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/testbed"
)

// FuzzScan checks that a scan of any text ends, and names nothing outside the project.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		"case $1 in a|b) cp -r ../{pin,x} . ;; *) exit 1 ;; esac\ndocker build \"$@\" .",
		"D=$(cd \"${BASH_SOURCE[0]%/*}\" && pwd); for f in ../*; do cat <$f >\"$D/o\"; done; . ./build.sh",
		"f() { pushd ../..; cat secret; popd; }; A+=(x \"${B:-y}\"); if [[ -f $A ]]; then tee o; elif grep -q a ../pin; then :; fi",
		"A=x\n" + strings.Repeat("A=$A$A\n", 80) + "cat $A",
		"cat " + strings.Repeat("$(dirname ", 60) + "x" + strings.Repeat(")", 60),
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	testbed.Write(f, dir, testbed.Files{"secret": "", "project/pin": ""})
	f.Fuzz(func(t *testing.T, text string) {
		testbed.Write(t, dir, testbed.Files{"project/docker/build.sh": "\n" + text})
		found, err := Scan(Options{Tree: dockerctx.WorkTree(dir), Root: "project", Folder: "project/docker", Script: "project/docker/build.sh"})
		testbed.Check(t, err)
		paths := slices.Concat(found.Reads, found.Deciding)
		for _, c := range found.Copies {
			paths = append(paths, c.From, c.To)
		}
		for _, name := range paths {
			if _, inside := dockerctx.Within("project", name); !inside {
				t.Errorf("%q is outside the project", name)
			}
		}
	})
}
