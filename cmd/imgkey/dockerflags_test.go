//go:build testbed

package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// TestEveryFlagOfTheRealEnginesIsUnderstood checks imgkey's list of switches, and that no flag is taken for a typo.
func TestEveryFlagOfTheRealEnginesIsUnderstood(t *testing.T) {
	// A line of their help is "  -e, --env list   Set ...". A switch has no type after its name.
	helpLine := regexp.MustCompile(`(?m)^  (?:(-\w),|   ) (--[\w-]+)( \S)?`)
	run := newApp().Command("run")

	for _, program := range []string{"bin/docker", "podman/bin/podman"} {
		help := testbed.NewMachine(t).Output(filepath.Join(testbed.Tools(t), program), "run", "--help")
		lines := helpLine.FindAllStringSubmatch(help, -1)
		if len(lines) < 50 {
			t.Fatalf("%s has only %d flags:\n%s", program, len(lines), help)
		}
		for _, line := range lines {
			names, hasValue := line[1:3], line[3] != ""
			for _, name := range names {
				words := []string{name, "next"}
				if name == "" || !isForDocker(run, words) {
					continue
				}
				want := words[:1]
				if hasValue {
					want = words
				}
				got, err := nextDockerFlag(run, words)
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("%s: got %q and %v, want %q", program, got, err, want)
				}
			}
		}
	}
}
