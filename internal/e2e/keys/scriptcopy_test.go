//go:build testbed

package keys_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// pushing returns a project whose script publishes what a command prints, as the file /out. The command is kept out of
// imgkey's sight, as if it were in another language.
func pushing(t *testing.T, host, command string) *testbed.Machine {
	t.Helper()
	m := project(t, files{
		"build.sh": `#!/bin/bash
set -e
echo run >>"$HOME/runs"
out=$(mktemp -d)
xargs -0 sh -c <command >"$out/out"
tar -C "$out" -cf "$out.tar" out
crane append -f "$out.tar" -t "$3"
rm -r "$out" "$out.tar"
`,
		"command": command, "../../pins/torch.txt": "one", "../../README.md": "",
	})
	m.Setenv("IMGKEY_REGISTRY", host+"/"+strings.ToLower(strings.NewReplacer("/", "-", "'", "").Replace(t.Name())))
	m.Setenv("IMGKEY_RETRY_DELAY", "1ms")
	m.Setenv("GITHUB_WORKSPACE", m.Dir)
	m.Setenv("PIN", m.Dir+"/pins/torch.txt")
	m.Commit(nil)
	return m
}

func TestNoFileOutsideAScriptsKeyReachesItsImage(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	for name, c := range map[string]struct{ command, names string }{
		"a relative path":  {"cat ../../pins/torch.txt", "pins/torch.txt"},
		"the workspace":    {`cat "$GITHUB_WORKSPACE/pins/torch.txt"`, "pins/torch.txt"},
		"a variable":       {`cat "$PIN"`, "pins/torch.txt"},
		"git's root":       {`cd "$(git rev-parse --show-toplevel)"; cat pins/torch.txt`, "pins/torch.txt"},
		"git's objects":    {"git show HEAD:pins/torch.txt", "pins/torch.txt"},
		"a failure passed": {"cat ../../pins/torch.txt || true", "pins/torch.txt"},
		"a silent look":    {"cat ../../pins/torch.txt 2>/dev/null || true", "looked for pins"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := pushing(t, registry.Host, c.command)
			m.Imgkey("resolve", "app").Exits(2, c.names, "`inputs`")
			equal(t, "runs of the script", runs(t, m, "run"), 1)
			equal(t, "published", isPublished(m, keyed(m, "app").Ref), false)
			for _, pin := range []string{"one", "two"} {
				m.Commit(files{"pins/torch.txt": pin})
				equal(t, "the pin", fileIn(m, m.Output("imgkey", "resolve", "app", "--input", "pins"), "out"), pin)
			}
		})
	}
}

func TestGitAnswersAScriptAsInTheCheckout(t *testing.T) {
	t.Parallel()
	const questions = `git rev-parse HEAD HEAD:.ci/docker; git rev-parse --show-prefix; git branch --show-current; git log -1 --format=%s; git diff --stat; ` +
		`basename "$(git rev-parse --show-toplevel)"`
	m := pushing(t, testbed.StartRegistry(t).Host, questions)
	m.Commit(files{"README.md": "a second commit"})
	m.Setenv("GIT_INDEX_FILE", m.Dir+"/.git/index") // As in a hook.
	want := m.In(m.Dir + "/.ci/docker").Sh(questions)
	equal(t, "the answers", fileIn(m, m.Output("imgkey", "resolve", "app"), "out"), want)
	equal(t, "the checkout", m.Git("status", "--porcelain"), "")
}

func TestAScriptBuildsFromARevisionAndThroughLinks(t *testing.T) {
	t.Parallel()
	m := pushing(t, testbed.StartRegistry(t).Host, "cat pin")
	m.Commit(files{".ci/docker/pin": "-> ../../current/torch.txt", "current": "-> pins"})
	m.Commit(files{"pins/torch.txt": "two"})
	equal(t, "the commit's pin", fileIn(m, m.Output("imgkey", "resolve", "app", "--at", "HEAD~"), "out"), "one")
	equal(t, "the checkout's pin", fileIn(m, m.Output("imgkey", "resolve", "app"), "out"), "two")
}

func TestAnImageWithNoRecordIsNoHitOfAScript(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	m := pushing(t, registry.Host, "echo ours")
	m.Output("crane", "copy", registry.PushBusybox(t), keyed(m, "app").Ref)
	m.Imgkey("resolve", "app", "--no-build").Exits(3)
	equal(t, "the file", fileIn(m, m.Imgkey("resolve", "--json", "app").Is("built").Ref, "out"), "ours")
}

func TestAScriptMayPushWhereTagsAreImmutable(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	proxy := testbed.StartProxy(t, registry)
	m := pushing(t, proxy.Host, "echo ours")
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		isKeyTag := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/key-")
		if isKeyTag && strings.HasPrefix(r.UserAgent(), "imgkey") {
			http.Error(w, `{"errors":[{"code":"TAG_INVALID"}]}`, http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
	built := m.Imgkey("resolve", "--json", "app").Is("built")
	equal(t, "the next run", m.Imgkey("resolve", "--json", "app", "--pin").Is("hit").Digest, built.Digest)
	m.Imgkey("export", "app", "-o", m.Home+"/out").OK()
	m.Imgkey("verify", "--remote", "app").OK()
}
