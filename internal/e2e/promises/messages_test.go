//go:build testbed

package promises_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAPublishSaysWhatItUploaded(t *testing.T) {
	p := newProject(t, files{
		".ci/docker/Dockerfile": "FROM BASE\nRUN head -c 3000000 /dev/urandom >/data # BASE\nCOPY version /\n",
	})
	p.resolve().Exits(0, "miss; first build", "uploaded 3")
	p.Commit(files{".ci/docker/version": "two"})
	said := p.resolve().OK().Stderr
	if !regexp.MustCompile(`uploaded [\d.]+kB of its [\d.]+MB`).MatchString(said) {
		t.Errorf("for one small layer it says:\n%s", said)
	}
}

func TestAChildNamesTheFileThatWasEditedInItsParent(t *testing.T) {
	p := newProject(t, files{
		"imgkey.yaml":      "images: {ci: {}, child: {context: child, contexts: {ci: 'image:ci'}}}",
		"child/Dockerfile": "FROM ci\nENV A=b\n",
	})
	p.resolve().OK()
	p.Commit(files{".ci/docker/version": "two"})
	const edit = "parent ci: version changed"
	p.Imgkey("plan", "child", "--since=HEAD~").Prints(edit)
	p.resolve("ci").OK()
	p.elsewhere().resolve("child").Exits(0, edit)
}

func TestAnEmptyFolderIsAnEditOnlyIfTheBuildGetsIt(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nCOPY src /src\n", ".ci/docker/src/a": "a"})
	p.resolve().OK()
	testbed.Check(t, os.Mkdir(filepath.Join(p.Dir, ".ci/docker/unread"), 0o755))
	lacks(t, p.Imgkey("pull").OK().Stderr, "unread")
	testbed.Check(t, os.Mkdir(filepath.Join(p.Dir, ".ci/docker/src/empty"), 0o755))
	p.Imgkey("pull").Exits(3, "src/empty/ added", "git does not keep an empty folder")
}

func TestAPruneGivesTheAgeAsItWasAsked(t *testing.T) {
	p := newProject(t, nil)
	p.resolve().OK()
	p.Commit(files{".ci/docker/version": "two"})
	p.resolve().OK()
	p.Imgkey("prune", "--remote", "--older-than=1ms").OK().Prints("older than 1ms")
}

func TestAHitSaysWhatItSavedOnlyWhenAsked(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nRUN sleep 1 # BASE\n"})
	proxy := testbed.StartProxy(t, p.registry)
	p.Setenv("IMGKEY_REGISTRY", proxy.Host+"/team")
	p.resolve().Is("built")
	proxy.Requests()
	lacks(t, p.resolve().OK().Stdout, "saved")
	for _, request := range proxy.Requests() {
		if !strings.HasPrefix(request, "HEAD ") && strings.Contains(request, "/team/") {
			t.Errorf("a plain hit sent %s", request)
		}
	}

	var results []struct{ SavedSeconds float64 }
	printed := p.resolve("--saved").Exits(0, "saved a build of").Stdout
	testbed.Check(t, json.Unmarshal([]byte(printed), &results))
	equal(t, "it saved the step's second", results[0].SavedSeconds >= 1, true)
}

func TestTheStepSummaryTellsOfTheBuild(t *testing.T) {
	const install = "RUN mkdir -p /lib/site-packages/tqdm-$(cat /version).dist-info\n"
	p := newProject(t, files{
		".ci/docker/Dockerfile": "FROM BASE\nRUN echo BASE\nCOPY version /\n" + install,
		".ci/docker/version":    "1",
	})
	summarize := func(flags ...string) testbed.Result {
		summary := filepath.Join(t.TempDir(), "summary")
		p.Setenv("GITHUB_STEP_SUMMARY", summary)
		p.resolve(flags...).OK()
		return p.Run("cat", summary)
	}
	summarize().Prints("missed; first build", "built in")
	summarize().Prints("saved a build of")

	p.Git("checkout", "-qb", "feature")
	for _, flag := range []string{"--no-push=false", "--no-push"} {
		p.Commit(files{".ci/docker/version": "2" + strings.Repeat("0", len(flag))})
		summarize(flag).Prints("version changed", "1 of 3 steps reused", "against the main line", "pip tqdm 1 → 2")
	}
}
