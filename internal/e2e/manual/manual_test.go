//go:build testbed

// Package manual_test keeps the docs true: it runs their commands, and checks their configs, workflows and links.
package manual_test

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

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
	for _, page := range testbed.Pages() {
		for _, workflow := range testbed.Blocks(t, page, "yaml", "# .github/workflows/") {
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
	contents := testbed.Read(t, testbed.Root(), "docs/README.md")
	for _, page := range testbed.Pages() {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(testbed.Read(t, page), -1) {
			text, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page))))
			if err != nil && !errors.Is(err, syscall.EISDIR) || link[2] != "" && !slices.Contains(anchors(string(text)), link[2]) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), link[0])
			}
		}
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(contents, name+")") {
			t.Errorf("the manual's contents do not list %s", name)
		}
	}
}

func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return all
}
