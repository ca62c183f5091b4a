//go:build testbed

// Package manual_test keeps the docs true: it runs their commands, and checks their configs, workflows and links.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func pages() []string {
	return append(testbed.Must(filepath.Glob(testbed.Root()+"/docs/*.md")), testbed.Root()+"/README.md")
}

// blocks returns the fenced blocks of a page that are in a language and start with prefix.
func blocks(t *testing.T, page, language, prefix string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(testbed.Read(t, page), -1) {
		if strings.HasPrefix(match[1], prefix) {
			found = append(found, match[1])
		}
	}
	return found
}

const scriptName = "torchtitan-ubuntu-22.04-clang12"

// reader returns the machine of someone who reads a page: a clone of a project with an image `ci` and a source
// `torch`, or for the pages on build scripts, of one with only a build.sh.
func reader(t *testing.T, page string) *testbed.Machine {
	t.Helper()
	registry, upstream := testbed.StartRegistry(t), testbed.NewMachine(t)
	upstream.Commit(testbed.Files{"version.txt": "2.1.0a0\n"})
	files := testbed.Files{
		"requirements.txt":      "numpy\n",
		".ci/docker/Dockerfile": "FROM " + registry.PushBusybox(t) + "\nCOPY requirements.txt /ci/\nCMD [\"true\"]\n",
		"imgkey.yaml":           "sources: {torch: {git: " + upstream.Dir + ", ref: main}}\nimages: {ci: {include: requirements.txt}}\n",
	}
	if name := filepath.Base(page); name == "scripts.md" {
		delete(files, "imgkey.yaml")
		files[".ci/docker/build.sh"] = "#!/bin/sh\ncase $1 in " + scriptName + ") shift ;; *) exit 1 ;; esac\ncp ../../requirements.txt .\ndocker build \"$@\" .\n"
	}
	origin, m := testbed.NewMachine(t), testbed.NewMachine(t).With(testbed.SharedEngine(t))
	origin.Commit(files)
	origin.Git("branch", "release/1.0")
	m.Git("clone", "--quiet", origin.Dir, ".")
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/team")
	if files["imgkey.yaml"] != "" {
		m.Imgkey("resolve", "ci").OK()
	}
	// The test bed's engine has no bridge, so its containers need telling that they have no network.
	testbed.Write(t, m.Home, testbed.Files{"bin/docker": "#!/bin/sh\nPATH=${PATH#*:}\n" +
		`if [ "$1" = run ]; then shift; set -- run --network=none "$@"; fi` + "\nexec docker \"$@\"\n"})
	m.Setenv("PATH", m.Home+"/bin:"+filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
	return m
}

// TestCommandsRun runs each page's sh blocks in order. Those of the recipes need their real builds, and run in
// the recipes' tests; those that start with go or make run in the source tree, below.
func TestCommandsRun(t *testing.T) {
	for _, page := range pages() {
		var script string
		for _, block := range blocks(t, page, "sh", "") {
			if !strings.HasPrefix(block, "go ") && !strings.HasPrefix(block, "make ") && !strings.Contains(page, "/recipe-") {
				script += block
			}
		}
		if script != "" {
			t.Run(filepath.Base(page), func(t *testing.T) { reader(t, page).Sh("set -x\n" + script) })
		}
	}
}

func TestTheQuickstartNeedsOnlyGo(t *testing.T) {
	const command = "go run ./cmd/imgkey resolve -C testdata/quickstart"
	if !strings.Contains(testbed.Read(t, testbed.Root(), "README.md"), command) {
		t.Fatalf("the README lacks %q", command)
	}
	m := testbed.NewMachine(t).In(testbed.Root())
	m.Setenv("PATH", "") // No git and no docker.
	args := strings.Fields(command + " --json")[3:]
	built := m.Imgkey(args...).Is("built")
	m.Imgkey(args...).Is("hit")
	testbed.NewMachine(t).Output("skopeo", "--insecure-policy", "copy", "oci:"+m.Cache+"/store:"+built.Ref, "dir:"+t.TempDir())
}

func TestWorkflowsPassActionlint(t *testing.T) {
	m, checked := testbed.NewMachine(t), 0
	m.Commit(testbed.Files{
		"imgkey/action.yml":       testbed.Read(t, testbed.Root(), "action.yml"),
		"imgkey/setup/action.yml": testbed.Read(t, testbed.Root(), "setup/action.yml"),
	})
	for _, page := range pages() {
		for _, workflow := range blocks(t, page, "yaml", "# .github/workflows/") {
			// With the actions at hand, actionlint checks their inputs and outputs too.
			m.Write(testbed.Files{".github/workflows/w.yml": regexp.MustCompile(`imgkey/(imgkey\S*)@\S+`).ReplaceAllString(workflow, "./$1")})
			m.Output("actionlint")
			checked++
		}
	}
	if checked == 0 {
		t.Error("the docs have no workflow")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`).FindAllStringSubmatch(testbed.Read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			}
		}
		if name := "docs/" + filepath.Base(page); strings.Contains(page, "/docs/") && !strings.Contains(testbed.Read(t, testbed.Root(), "README.md"), name) {
			t.Errorf("the README does not list %s", name)
		}
	}
}
