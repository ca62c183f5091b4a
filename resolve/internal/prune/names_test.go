package prune

import (
	"testing"

	"github.com/distribution/reference"
)

func TestRefPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, ref string
		want         bool
	}{
		{"main", "refs/heads/main", true},
		{"main", "refs/remotes/origin/main", true},
		{"origin/main", "refs/heads/main", false},
		{"main", "refs/heads/topic/main", false},
		{"release/*", "refs/remotes/origin/release/1/hotfix", true},
		{"v*", "refs/tags/v1.0", true},
		{"refs/tags/*", "refs/heads/main", false},
		{"pull/*/head", "refs/pull/7/head", true},
	} {
		if got := matchesRef(c.pattern, c.ref); got != c.want {
			t.Errorf("%s matches %s: got %t", c.pattern, c.ref, got)
		}
	}
}

func TestReferencesAreSpelledAsTheEngineListsThem(t *testing.T) {
	for _, listed := range []string{"acme/ci:1", "ci:latest", "localhost/ci:1", "127.0.0.1:5000/acme/ci:1"} {
		full, err := reference.ParseDockerRef(listed)
		if err != nil {
			t.Fatal(err)
		}
		if got := familiar(full.String()); got != listed {
			t.Errorf("got %s, want %s", got, listed)
		}
	}
}
