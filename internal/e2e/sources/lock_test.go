//go:build testbed

package sources

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const usesLib = `images: {ci: {args: {V: "{{.Sources.lib.Version}}"}}}`

func TestEveryKindOfRef(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	lib, buried := p.upstream("lib", testbed.Files{"version.txt": "2.0.0a0\n"})
	release := lib.Commit(nil)
	lib.Git("tag", "-am", "annotated", "v2.0.1")
	lib.Git("tag", "2.10")
	lib.Git("tag", "v2.1.0-rc1")
	lib.Git("branch", "1.5")
	proposed := lib.Commit(testbed.Files{"version.txt": "9.0.0+local"})
	lib.Git("update-ref", "refs/pull/12/head", proposed)
	lib.Git("reset", "-q", "--hard", release)
	tip := lib.Commit(testbed.Files{"version.txt": "2.1.0a0\n"})

	config := []string{"sources:"}
	pins := []pin{
		{"main", tip, "2.1.0a0+" + tip[:7]}, {"refs/heads/main", tip, "2.1.0a0+" + tip[:7]},
		{"v2.0.1", release, "2.0.1"}, {"2.0.1", release, "2.0.1"}, {"2.10", release, "2.10"},
		{"v2.1.0-rc1", release, "2.0.0a0+" + release[:7]}, {"1.5", release, "2.0.0a0+" + release[:7]},
		{buried, buried, "2.0.0a0+" + buried[:7]}, {buried[:8], buried, "2.0.0a0+" + buried[:7]},
		{"#12", proposed, "9.0.0+" + proposed[:7]}, {"pull/12/head", proposed, "9.0.0+" + proposed[:7]},
	}
	for i, want := range pins {
		config = append(config, fmt.Sprintf("  s%d: {git: ../lib, ref: %q}", i, want.Ref))
	}
	p.config(append(config, `images: {ci: {variant: "{{.Sources.s0.Release}}-{{.Sources.s2.Version}}-{{.Sources.s0.Commit}}"}}`)...)
	got := p.lock().Sources
	for i, want := range pins {
		equal(t, want.Ref, got[fmt.Sprint("s", i)], want)
	}
	testbed.Check(t, os.RemoveAll(lib.Dir))
	equal(t, "the name, with the source out of reach", p.Imgkey("key", "--json").Images()[0].Name, "ci:2.1.0a0-2.0.1-"+tip)
}

func TestUpdateMovesTheNamedPinAndThoseThatFollow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	triton, first := p.upstream("triton", nil)
	second := triton.Commit(nil)
	lib, _ := p.upstream("lib", testbed.Files{"version.txt": "1.0", "old/triton.txt": "# pinned\n" + first + "\n"})
	audio, audioCommit := p.upstream("audio", nil)
	p.config("sources:", "  lib: {git: ../lib, ref: main}", "  audio: {git: ../audio, ref: main}",
		"  a-triton: {git: ../triton, ref: main, ref-from: {source: lib, files: [new/triton.txt, old/triton.txt]}}", usesLib)
	equal(t, "triton", p.lock().Sources["a-triton"].Commit, first)

	p.Sh(`sed -i 's/^hour: .*/hour: 2020.01.01.05/' imgkey.lock`)
	before, key := testbed.Read(t, p.Dir, "imgkey.lock"), p.Output("imgkey", "key")
	equal(t, "a check of an old hour", p.Output("imgkey", "lock", "--check", "--json"), "[]")
	equal(t, "the hour after an update that moves nothing", p.lock("--update").Hour, "2020.01.01.05")
	config := testbed.Read(t, p.Dir, "imgkey.yaml")
	for _, use := range []string{`tags: "{{.Hour}}"`, `labels: {built: "{{.Hour}}"}`, `annotations: {built: "{{.Hour}}"}`} {
		p.Write(testbed.Files{"imgkey.yaml": strings.Replace(config, "args:", use+", args:", 1)})
		if p.lock("--update").Hour <= "2020.01.01.05" || p.Output("imgkey", "key") != key {
			t.Errorf("with %s, an update must advance the hour, and change no key", use)
		}
		p.Write(testbed.Files{"imgkey.lock": before})
	}

	moved := lib.Commit(testbed.Files{"new/triton.txt": second})
	audio.Commit(nil)
	if drift := p.Imgkey("lock", "--check").Exits(1, "--update").Stdout; strings.Count(drift, "→") != 3 {
		t.Errorf("want three pins to have drifted:\n%s", drift)
	}
	p.lock()
	equal(t, "the lock after a check and a plain lock", testbed.Read(t, p.Dir, "imgkey.lock"), before)

	pins := p.lock("--update", "lib").Sources
	equal(t, "lib", pins["lib"].Commit, moved)
	equal(t, "triton", pins["a-triton"].Commit, second)
	equal(t, "audio", pins["audio"].Commit, audioCommit)
	p.Imgkey("lock", "--check", "lib").OK()

	lib.Git("rm", "-qr", "old", "new")
	lib.Commit(nil)
	equal(t, "with no pin file, the ref", p.lock("--update", "lib").Sources["a-triton"].Ref, "main")
}

func TestAStaleLockSaysToRunLock(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	lib, first := p.upstream("lib", testbed.Files{"version.txt": "1.0"})
	tip := lib.Commit(nil)
	p.config("sources: {lib: {git: ../lib, ref: main, ref-from: {files: [pins/lib.txt]}}}", usesLib)
	p.resolve().Exits(2, "is not in imgkey.lock", "run `imgkey lock`")
	equal(t, "the fallback", p.lock().Sources["lib"].Commit, tip)
	p.resolve().Is("built")

	p.Write(testbed.Files{"pins/lib.txt": first + "\r\n"})
	p.resolve().Exits(2, "has changed", "run `imgkey lock`")
	equal(t, "the checkout's pin", p.lock().Sources["lib"].Commit, first)
	p.resolve().Is("built")

	p.config("images: {ci: {}}")
	equal(t, "the sources once none is declared", len(p.lock().Sources), 0)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.upstream("lib", testbed.Files{"option.txt": "--quiet"})
	lib := func(settings string) string {
		return "sources: {lib: {git: ../lib, " + settings + "}}\nimages: {ci: {}}"
	}
	pinnedBy := func(file string) string {
		return "sources: {up: {git: ../lib, ref: main}, lib: {git: ../lib, ref-from: {source: up, files: [" + file + "]}}}\nimages: {ci: {}}"
	}
	for _, c := range []struct{ command, config, phrase string }{
		{"lock", lib("ref: mian"), `no branch, tag or commit "mian"`},
		{"lock", lib("ref: abcdef0"), "no branch, tag or commit"},
		{"lock", lib("ref: " + strings.Repeat("a", 40)), "no branch, tag or commit"},
		{"lock", lib(`ref: "#99"`), "no branch, tag or commit"},
		{"lock", lib("ref: --quiet"), "which is no branch"},
		{"lock", lib(""), "needs a ref"},
		{"lock", lib("ref-from: {files: [absent.txt]}"), "absent.txt"},
		{"lock", lib("ref-from: {source: lib, files: [a]}"), "cycle"},
		{"lock", lib("ref-from: {source: nope, files: [a]}"), `no source "nope"`},
		{"lock", pinnedBy("absent.txt"), "absent.txt"},
		{"lock", pinnedBy("option.txt"), "which is no branch"},
		{"lock", "sources: {lib: {git: --quiet, ref: main}}", "needs `git`"},
		{"lock", "sources: {lib: {git: ../lib, ref: main}}\n" + usesLib, "has no version.txt"},
		{"lock --update nope", lib("ref: main"), "is no source, base or image"},
		{"lock lib", lib("ref: main"), "names go with --update"},
		{"lock --offline", lib("ref: main"), "--offline"},
		{"resolve", `images: {ok: {}, ci: {args: {V: "{{.Matrix.nope}}"}}}`, "in the template"},
		{"resolve", `images: {ok: {}, ci: {args: {V: "{{"}}}`, "in the template"},
		{"resolve", `images: {ok: {}, ci: {args: {V: "{{.Hour}}"}}}`, "`annotations` alone"},
		{"resolve", `images: {ok: {}, ci: {matrix: {a: [1, 2]}, variant: same}}`, "does not tell two cells"},
		{"resolve", `images: {ok: {}, ci: {matrix: absent, variant: x}}`, "neither a file nor"},
		{"resolve", `images: {ok: {}, a: {contexts: {base: "image:b"}, dockerfile: child}, b: {contexts: {base: "image:a"}, dockerfile: child}}`, "cycle"},
		{"resolve", `images: {ok: {}, ci: {tags: [` + strings.Repeat("x", 129) + `]}}`, "129 characters"},
		{"resolve", `images: {ok: {}, ci: {variant: ` + strings.Repeat("x", 90) + `}}`, "allow 128"},
		{"resolve", `images: {ok: {}, ci: {tags: [2.1.0a0+abc]}}`, "cannot be a tag"},
	} {
		p.Write(testbed.Files{"imgkey.yaml": c.config, "child": "FROM base"})
		p.Imgkey(strings.Fields(c.command)...).Exits(2, c.phrase)
	}
	equal(t, "what was built beside the broken images", p.Sh("imgkey ls --json | jq -r '.[].name'"), "ok")
	if _, err := os.Stat(p.Dir + "/imgkey.lock"); err == nil {
		t.Error("a lock that failed wrote its file")
	}
}

func TestLockInAGitHookLeavesTheCheckoutAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	_, tip := p.upstream("lib", testbed.Files{"version.txt": "1.0"})
	p.config("sources: {lib: {git: ../lib, ref: main}}", usesLib)
	p.Setenv("GIT_DIR", p.Dir+"/.git")
	equal(t, "the pin", p.lock().Sources["lib"].Commit, tip)
	equal(t, "the checkout's remotes", p.Git("remote"), "")
}
