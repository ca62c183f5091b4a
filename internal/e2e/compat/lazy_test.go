//go:build testbed

package compat_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// randomFiles makes an image of which a job can read a small part. Random bytes do not compress.
const randomFiles = "RUN for n in 1 2 3 4; do head -c 3000000 /dev/urandom >/data$n; done; sha256sum /data? >/sums\n"

const (
	ranLazily   = "ran on a lazy image"
	checkOne    = "grep data3 /sums | sha256sum -c"
	checkAll    = "sha256sum -c /sums"
	lazyConfig  = "images: {ci: {network: none, tags: [stable], lazy: true}}"
	plainConfig = "images: {ci: {network: none, tags: [stable]}}"
)

// newLazyProject commits an image with random files. Its machine has the engine that builds it.
func newLazyProject(t *testing.T, config string) project {
	t.Helper()
	p := newProject(t, secondRelease)
	p.With(testbed.SharedEngine(t))
	p.Commit(testbed.Files{
		"imgkey.yaml":           config,
		".ci/docker/Dockerfile": "FROM " + p.registry.PushBusybox(t) + "\n" + randomFiles,
	})
	return p
}

// runLazily returns the arguments of a lazy job.
func runLazily(script string, flags ...string) []string {
	return slices.Concat([]string{"run", "--lazy", "--network=none"}, flags, []string{"--", "sh", "-ec", script})
}

func TestALazyJobGoesOnFromThatOfTheRelease(t *testing.T) {
	t.Parallel()
	p := newLazyProject(t, lazyConfig)
	image := p.Old("resolve", "--json").Is("built")
	engine := testbed.StartEngine(t, testbed.Docker26) // The shared one has the whole image.
	runner := p.otherMachine()
	runner.With(engine)
	runner.Old(runLazily(checkOne)...).Exits(0, ranLazily)
	records := p.countTags("reads-")
	if records == 0 {
		t.Fatal("the release has shared no record of what its job read")
	}

	runner.knowsAllThatIsStored()
	runner.Imgkey("ls").Prints(" lazy ")
	runner.Imgkey("prune", "--keep-commits=1", "--yes").OK()
	runner.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK().Prints("keep (reads)")
	testbed.Equal(t, "the records after a prune", p.countTags("reads-"), records)

	// The cache folder has all that the same job needs: the tables of contents, the record and the chunks.
	configDigest := p.Sh("crane manifest " + image.Ref + " | jq -r .config.digest")
	p.proxy.Requests()
	runner.Imgkey(runLazily(checkOne)...).Exits(0, ranLazily, "fetched 0B").Prints("/data3: OK")
	for _, request := range p.proxy.Requests() {
		isLayer := strings.Contains(request, "/blobs/") && !strings.Contains(request, configDigest)
		if isLayer || strings.Contains(request, "/reads-") {
			t.Errorf("the same job again asks for %s", request)
		}
	}

	// A new machine fetches ahead by the release's record. Its job reads nothing of /data3, and waits for those 3 MB.
	fresh := p.otherMachine()
	fresh.With(engine)
	const awaitFetch = "until [ $(du -sk /cache/lazy | cut -f1) -gt 4500 ]; do sleep 0.1; [ $((n+=1)) -lt 300 ]; done"
	fresh.Imgkey(runLazily(awaitFetch, "--no-push", "--volume="+fresh.Cache+":/cache")...).Exits(0, ranLazily)

	// New chunks go into the files that the release began.
	runner.Imgkey(runLazily(checkAll)...).Exits(0, ranLazily)
	runner.Imgkey("verify").Exits(0, "none broken")

	// Once the checkout has moved on, a prune deletes them.
	p.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nENV A=1\n"})
	runner.Imgkey("prune", "--keep-commits=1", "--yes").OK()
	testbed.Equal(t, "the large files after a prune", runner.Output("find", runner.Cache+"/lazy", "-size", "+100k"), "")
}

// A repack is not a refresh, but it carries the note of the one before it over to the new digest.
func TestALazyRepackByTheReleaseRunsAndRollsBack(t *testing.T) {
	t.Parallel()
	p := newLazyProject(t, plainConfig)
	original := p.Old("resolve", "--json").Is("built")
	p.Old("resolve", "--json", "--force").Is("built")
	p.Commit(testbed.Files{"imgkey.yaml": lazyConfig})
	repacked := p.Old("resolve", "--json").Exits(0, "packing the published image for a lazy start").Is("hit")

	testbed.Equal(t, "the digest at the next hit", p.Imgkey("resolve", "--json").Is("hit").Digest, repacked.Digest)
	runner := p.otherMachine()
	runner.With(testbed.StartEngine(t, testbed.Docker26))
	runner.Imgkey(runLazily(checkAll)...).Exits(0, ranLazily)

	p.Commit(testbed.Files{"imgkey.yaml": plainConfig}) // Or the next hit would repack it again.
	p.rollsBack(repacked, original)
}
