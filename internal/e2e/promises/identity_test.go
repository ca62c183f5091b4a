//go:build testbed

package promises_test

import (
	"strings"
	"testing"
)

func TestAnotherCommitsImageKeepsItsKey(t *testing.T) {
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {tags: [stable]}}"})
	old := p.resolve().Is("built")
	p.Commit(files{".ci/docker/version": "two"})
	laptop := p.elsewhere()

	equal(t, "the key of the pulled image", laptop.Imgkey("pull", "--json", old.Ref).Is("hit").Key, old.Key)
	laptop.Imgkey("export", old.Ref, "-o", "../old.tar", "--format", "oci").OK()
	equal(t, "the key of the imported image", laptop.Imgkey("import", "--json", "../old.tar").Is("hit").Key, old.Key)
	laptop.Imgkey("pull", p.tag("stable")).OK()
	laptop.Imgkey("pull", "ci:"+strings.TrimPrefix(old.Ref, p.tag(""))).Exits(2, "whole reference")
	laptop.Imgkey("resolve", "--offline", "--no-build").Exits(3)

	built := laptop.resolve().Is("built")
	equal(t, "the new key's version", p.file(built.Ref, "version"), "two")
	laptop.resolve(old.Ref).Is("hit")
	equal(t, "the alias after a hit on the old reference", p.Output("crane", "digest", p.tag("stable")), built.Digest)
	for _, flags := range [][]string{{"--force"}, {"--force", "--no-push"}} {
		laptop.resolve(append(flags, old.Ref)...).Exits(2, "another key")
	}
}

func TestAnImageWithNoKeyGetsNoOtherTag(t *testing.T) {
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {tags: [stable]}}"})
	p.Output("crane", "copy", p.base, p.tag(p.Git("rev-parse", "HEAD:.ci/docker")))
	p.resolve("--key-mode", "git-tree").Exits(0, "is not of this checkout's key").Is("hit")
	equal(t, "the alias exists", p.has(p.tag("stable")), false)
	p.Imgkey("pull", "--key-mode", "git-tree").OK()
	p.resolve("--key-mode", "git-tree", "--offline", "--no-build").Is("hit")
	p.resolve().Is("built")
}

func TestOnePlatformInTheEngineIsNoCopyOfAll(t *testing.T) {
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {platforms: [amd64, arm64]}}", ".ci/docker/Dockerfile": "FROM scratch\nCOPY version /\n"})
	p.resolve().Is("built")
	laptop := p.elsewhere()
	laptop.Imgkey("pull").OK()
	laptop.Imgkey("export", "--offline", "--format", "oci", "-o", "../one.tar").Exits(3, "only one platform")
	moved := laptop.resolve("--registry", p.registry.Host+"/other").Is("built")
	p.Output("crane", "digest", "--platform", "linux/arm64", moved.Ref)
}

func TestAForcedBuildThatStaysHereIsTheOneThatRuns(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nRUN cat /proc/sys/kernel/random/uuid >/id\n"})
	published := p.file(p.resolve().Is("built").Ref, "id")
	p.resolve("--force", "--no-push").Is("built")
	if got := p.Imgkey("run", "--network", "none", "--", "cat", "/id").Exits(0, "keeping the image that --force built").Stdout; got == published {
		t.Error("the published image ran")
	}
}

func TestARebuildProvesAHit(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nCOPY version /\nRUN touch /same\n", "imgkey.yaml": "images: {ci: {network: host, layers: delta}}"})
	p.resolve().Is("built")
	equal(t, "differences", p.elsewhere().Imgkey("verify", "--rebuild", "ci").Exits(0, "the same files").Stdout, "")

	p.write(files{".ci/docker/Dockerfile": "FROM BASE\nRUN cat /proc/sys/kernel/random/uuid >/id\n"})
	p.Imgkey("verify", "--rebuild").Exits(3)
	built := p.resolve().Is("built")
	tags := p.Output("crane", "ls", p.registry.Host+"/team/ci")
	equal(t, "differences", p.Imgkey("verify", "--rebuild").Exits(1, "differs in 1").Stdout, "/id differs in content")
	equal(t, "the digest afterwards", p.resolve().Is("hit").Digest, built.Digest)
	equal(t, "the tags afterwards", p.Output("crane", "ls", p.registry.Host+"/team/ci"), tags)
}

func TestAChildOnAReplacedParentIsNamed(t *testing.T) {
	const parentOnly = "images: {ci: {}}"
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {}, child: {context: child, contexts: {ci: 'image:ci'}}}", "child/Dockerfile": "FROM ci\nENV A=1\n"})
	p.resolve().OK()
	p.Imgkey("verify", "--remote").OK()
	other := p.elsewhere()
	other.Write(files{"imgkey.yaml": parentOnly})
	other.resolve("--force").Is("built")
	if out := p.Imgkey("verify", "--remote").Exits(1).Stdout; !strings.Contains(out, "its parent ci has been replaced") {
		t.Errorf("verify says %q", out)
	}
	p.resolve("--force", "child").Is("built")
	p.Imgkey("verify", "--remote").OK()
}

func TestAnExportIsNeverAMixOfTwo(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY f /\n", ".ci/docker/f/a": "1"})
	p.resolve().OK()
	p.Imgkey("export", "-o", "../out").OK()
	p.Imgkey("export", "-o", "../out").OK()
	p.Git("mv", ".ci/docker/f/a", ".ci/docker/f/b")
	p.resolve().OK()
	p.Imgkey("export", "-o", "../out").Exits(2, "holds an earlier export")
	equal(t, "the folder", p.Output("ls", "../out"), "a")
}

func TestAScriptsOwnAnnotationsStay(t *testing.T) {
	p := newProject(t, files{
		"imgkey.yaml":         "images: {ci: {script: .ci/docker/build.sh}}",
		".ci/docker/build.sh": "#!/bin/sh\ncrane mutate BASE -a team=blue -a org.opencontainers.image.source=https://example.invalid/x -t $3",
	})
	built := p.resolve().Is("built")
	equal(t, "its annotations", p.Sh("crane manifest "+built.Ref+` | jq -r '.annotations | .team, .["org.opencontainers.image.source"], .["imgkey.key"]'`),
		"blue\nhttps://example.invalid/x\n"+built.Key)
	lacks(t, p.Output("imgkey", "ls", "--remote"), "belongs to")
}

func TestAnArchiveWithAnImpossibleNameIsRefused(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY version /\n"})
	p.resolve().OK()
	p.Imgkey("export", "--format", "oci", "-o", "../a.tar").OK()
	p.Sh(`mkdir ../a && cd ../a && tar xf ../a.tar && sed -i 's,/team/,/te\\nam/,g' index.json && tar cf ../b.tar *`)
	p.Imgkey("import", "../b.tar").Exits(2, "cannot be")
}
