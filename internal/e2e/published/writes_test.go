//go:build testbed

package published_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const anyWrite = `^(PUT|POST|PATCH|DELETE) `

func TestATestCountsOnlyIfItRanToItsEnd(t *testing.T) {
	for name, c := range map[string]struct{ entrypoint, flags string }{
		"a shell":           {entrypoint: `["/bin/sh", "-c"]`},
		"the shell form":    {entrypoint: "true"},
		"one that stays":    {entrypoint: `["sh", "-c", "sleep 1000"]`},
		"a flag's":          {entrypoint: "[]", flags: "--entrypoint=true"},
		"a detached one":    {entrypoint: "[]", flags: "-d"},
		"a flag that lacks": {entrypoint: `["true"]`, flags: "--label"},
	} {
		t.Run(name, func(t *testing.T) {
			config := func(test string) files {
				return files{"imgkey.yaml": "images: {ci: {network: none, test: " + test + ", run: {flags: [" + c.flags + "]}}}"}
			}
			p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nENTRYPOINT " + c.entrypoint})
			p.commit(config("exit 1"))
			p.resolve().Exits(1, "its test failed")
			p.commit(config("[echo, it, ran]"))
			p.resolve().Exits(0, "it ran")
		})
	}
}

func TestATestRunsOnTheFilesOfItsCommit(t *testing.T) {
	p := newProject(t, files{
		"sub/imgkey.yaml":           "images: {ci: {network: none, test: sh check}}",
		"sub/.ci/docker/Dockerfile": "FROM BASE",
		"sub/check":                 "exit 1",
	})
	p.commit(files{"sub/check": "test -d ../.git", "sub/.ci/docker/Dockerfile": "FROM BASE\nENV A=1"})
	p.write(files{"sub/check": "exit 0"})
	p.resolve("-C", "sub", "--at", "HEAD~").Exits(1, "its test failed")
	p.write(files{"sub/check": "exit 1"})
	p.resolve("-C", "sub", "--at", "HEAD").Is("built")
}

func TestWhatPublishesNothingWritesNothing(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nSTAMP"})
	p.commit(files{"imgkey.yaml": "images: {ci: {network: host, cache-to: ['" + p.repo("cache") + "', 'type=local,dest=../kept']}}"})
	p.StartBuildKit()
	for _, command := range []string{"resolve --no-push", "resolve --offline --force", "run --build --network=none -- true"} {
		p.write(files{".ci/docker/Dockerfile": "FROM BASE\nSTAMP " + command})
		p.Imgkey(strings.Fields(command)...).OK()
	}
	p.Imgkey("verify", "--rebuild", "ci").Exits(1)
	testbed.Equal(t, "the writes", strings.Join(p.requests(anyWrite), "\n"), "")
	p.Sh("test -f ../kept/index.json")

	p.resolve("--force").Is("built")
	testbed.Equal(t, "a publishing build has written its cache", p.has(p.repo("cache")), true)
}

func TestAScriptCannotPublishForARunThatDoesNot(t *testing.T) {
	p := newProject(t, files{".ci/docker/build.sh": "#!/bin/sh\nexec crane copy BASE \"$3\""})
	p.resolve("app", "--no-push", "--build-attempts=1").Exits(1)
	testbed.Equal(t, "the writes", strings.Join(p.requests(anyWrite), "\n"), "")
}

func TestAHitDoesNotRepeatARefusedRepack(t *testing.T) {
	p := newProject(t, bundle)
	image := p.resolve().Is("built")
	p.refuse(`^PUT .*/manifests/key-`, http.StatusBadRequest)
	p.commit(files{"imgkey.yaml": "images: {ci: {lazy: true}}"})
	p.resolve().Exits(0, "not packed for a lazy start").Is("hit")
	testbed.Equal(t, "last", p.Output("crane", "digest", p.repo("ci")+":last"), image.Digest)

	other := p.elsewhere()
	p.proxy.Requests()
	testbed.Equal(t, "what the next hit says", other.resolve().OK().Stderr, "")
	testbed.Equal(t, "its blob requests and writes", strings.Join(p.requests(anyWrite+"|/blobs/"), "\n"), "")
}
