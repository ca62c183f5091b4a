package keys_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAtEqualsACleanCheckout(t *testing.T) {
	t.Parallel()
	m := project(t, files{
		"Dockerfile": scratch + "COPY . /\n", "run": "#!/bin/sh\n", "link": "-> run", "a.bat": "x\ny\n", "id.c": "$Id$\n", "a-b": "", "a/b": "",
		"../../imgkey.yaml": "images: {ci: {include: [pins]}, legacy: {script: old/build.sh}}",
		"../../pins/a.bat":  "p\n", "../../old/build.sh": "#!/bin/sh\ncp -r ../pins .\n",
	})
	commits := []string{m.Commit(nil), m.Commit(files{".gitattributes": "*.bat eol=crlf\n*.c ident\nrun export-ignore\n"})}
	m.Commit(files{".gitattributes": "id.c eol=crlf\n"})
	m.Write(files{"imgkey.yaml": "broken: ["})
	var keys []string
	for _, commit := range commits {
		clean := m.In(t.TempDir())
		clean.Sh("git clone -qn " + m.Dir + " . && git checkout -q " + commit)
		keys = append(keys, clean.Output("imgkey", "key"))
		equal(t, "the keys at "+commit, m.In(m.Dir+"/pins").Output("imgkey", "key", "--at", commit), keys[len(keys)-1])
	}
	differ(t, "with attributes, the keys", keys[0], keys[1])
}

func TestAtRefusesWhatACommitDoesNotHold(t *testing.T) {
	t.Parallel()
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	m := project(t, files{
		"Dockerfile": scratch + "ARG WHAT=Dockerfile\nCOPY $WHAT /\n", "big.bin": pointer, ".gitattributes": "*.bin filter=lfs\n",
		"../../imgkey.yaml":  "images: {ci: {}, including: {include: [.ci/docker/sub/file]}, legacy: {script: old/build.sh}}",
		"../../old/build.sh": "#!/bin/sh\ncp ../.ci/docker/sub/*.txt .\n",
	})
	first := m.Commit(nil)
	m.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",.ci/docker/sub")
	m.Git("commit", "-qm", "submodule")
	equal(t, "a key that reads neither", keyOf(m, "ci", "--at", "HEAD"), keyOf(m, "ci"))
	m.Imgkey("key", "ci", "--at", "HEAD", "--build-arg", "WHAT=big.bin").Exits(2, "big.bin", "LFS")
	m.Imgkey("key", "ci", "--at", "HEAD", "--build-arg", "WHAT=sub").Exits(2, "sub is a submodule")
	m.Imgkey("key", "including", "--at", "HEAD").Exits(2, "sub is a submodule")
	m.Imgkey("key", "legacy", "--at", "HEAD").Exits(2, "sub is a submodule")
	m.Imgkey("key", "--at", "nowhere").Exits(2, "nowhere")
	shallowClone(t, m).Imgkey("key", "--at", first).Exits(2, "shallow", "fetch")
}

// shallowClone returns a fresh runner with only the last commit of another machine's repository.
func shallowClone(t *testing.T, from *testbed.Machine) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Git("clone", "-q", "--depth", "1", "file://"+from.Dir, ".")
	return m
}

func TestExplainAgainstARevision(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": scratch + "ARG CUDA\nCOPY lib /\n", "lib/kept": "", "lib/edited": "1", "lib/gone": ""})
	m.Commit(files{"imgkey.yaml": "images: {ci: {args: {CUDA: 12.1}}}"})
	equal(t, "with no edit", m.Imgkey("explain", "--against", "HEAD").Exits(0, "nothing differs").Stdout, "")
	m.Sh("sed -i s/12.1/12.4/ imgkey.yaml; cd .ci/docker; echo USER 1 >>Dockerfile; echo 2 >lib/edited; mv lib/gone lib/new")
	equal(t, "the changes", m.Output("imgkey", "explain", "--against", "HEAD"),
		"arg CUDA 12.1 → 12.4\nDockerfile changed at USER 1\nlib/edited changed\nlib/gone removed\nlib/new added")
	m.Imgkey("explain", "--against", "nowhere").Exits(2, "nowhere")
	m.Imgkey("explain", "--against", "HEAD", "--raw").Exits(2, "--raw")
}

func TestExplainSaysWhatIsNotPinnedDown(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": onBase + "ARG API_TOKEN\nCOPY pins/$KIND /\nADD https://files.invalid/a /\n", "pins/a": ""})
	result := m.Imgkey("explain", "--build-arg", "API_TOKEN=hunter2").Exits(0, "Dockerfile:3", "all of pins/*", "Dockerfile:4", "unpinned")
	holds(t, result.Stdout, "pins/a", "images.invalid/os:9", "API_TOKEN")
	lacks(t, result.Stdout, "hunter2")
}

func TestRememberedDigestsNeverGiveAWrongKey(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": scratch + "COPY a b /\n", "a": "1", "b": "1"})
	key := keyOf(m)
	var memos []string
	for range 300 { // A digest is remembered only once its file has been at rest.
		if memos = testbed.Must(filepath.Glob(m.Cache + "/digests/*")); len(memos) > 0 {
			break
		}
		time.Sleep(300 * time.Millisecond)
		equal(t, "the key", keyOf(m), key)
	}
	equal(t, "the number of memos", len(memos), 1)
	equal(t, "the remembered key", keyOf(m), key)
	testbed.Check(t, os.Truncate(memos[0], 40))
	equal(t, "the key after damage", m.Imgkey("key", "--json").Exits(0, "damaged").Is("").Key, key)
	m.Sh("cd .ci/docker; cp -p a old; printf 2 >a; touch -r old a")
	differ(t, "after an edit that keeps size and mtime, the key", key, keyOf(m))
}
