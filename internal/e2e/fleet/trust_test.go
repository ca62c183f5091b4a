//go:build testbed

package fleet

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/internal/testbed"
)

const wrongKey = "not the one in its tag"

func TestPinNamesTheDigest(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	pinned := f.runner("a").Imgkey("resolve", "--pin").OK().Stdout
	image := f.runner("a").Imgkey("resolve", "--json").Is("hit")
	equal(t, "on a miss", pinned, image.Ref+"@"+image.Digest)
	equal(t, "on a hit", f.runner("a").Imgkey("resolve", "--pin").OK().Stdout, pinned)
	f.runner("b").Imgkey("resolve", "--pin", "--no-push").Exits(2, "needs a published image")
	laptop(t, "a").Imgkey("resolve", "--pin").Exits(2, "needs a registry")
}

func TestAnImageUnderAnotherKeysTagIsRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("mine")
	mine, other := m.Imgkey("key", "--json").Images()[0], f.publish("other")
	testbed.Check(t, remote.Put(f.repo().Tag(tagOf(mine)), f.image(other.Digest)))

	for _, args := range []string{"resolve", "resolve --no-build", "plan", "resolve --pin", "export -o out", "export --format oci -o out", "pull"} {
		docker := m.In(m.Dir).With(testbed.SharedEngine(t))
		equal(t, args+" prints", docker.Imgkey(strings.Fields(args)...).Exits(1, wrongKey, other.Key).Stdout, "")
	}
	equal(t, "files written", len(filesUnder(m.Dir)), len(bundle("")))
	contains(t, m.Imgkey("verify", "--remote").Exits(1).Stdout, wrongKey)

	m.Write(testbed.Files{"imgkey.yaml": "images:\n  ci: {tags: [release]}\n"})
	m.Imgkey("resolve").Exits(1, wrongKey)
	equal(t, "the alias", f.digest("release"), "")

	f.holds(m.Imgkey("resolve", "--json", "--force", "--pin").Is("built"), "mine")
	equal(t, "the other key's image", f.digest(tagOf(other)), other.Digest)
}

func TestNothingIsPublishedUnderAnotherKeysReference(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	theirs := f.runner("theirs").Imgkey("key", "--json").Images()[0]
	f.runner("mine").Imgkey("resolve", theirs.Ref).Exits(2, "another key")
	equal(t, "tags", len(f.tags("")), 0)
}

func TestALocalImageUnderAnotherKeysTagIsRefused(t *testing.T) {
	t.Parallel()
	m := laptop(t, "other")
	other := m.Imgkey("resolve", "--json").Is("built")
	m.Imgkey("export", "--format", "oci", "-o", "a.tar").OK()
	m.Write(bundle("mine"))
	mine := m.Imgkey("key", "--json").Images()[0]
	for _, path := range []string{m.Dir + "/a.tar", m.Cache + "/store/index.json"} {
		testbed.Write(t, "/", testbed.Files{path: strings.ReplaceAll(testbed.Read(t, path), other.Ref, mine.Ref)})
	}
	laptop(t, "mine").Imgkey("import", m.Dir+"/a.tar").Exits(1, wrongKey)
	m.Imgkey("export", "-o", "out").Exits(1, wrongKey)
	contains(t, m.Imgkey("verify").Exits(1).Stdout, wrongKey)
	m.Imgkey("resolve", "--json").Is("built")
	exports(t, m, "mine")
}
