//go:build testbed

package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const scriptName = "torchtitan-ubuntu-22.04-clang12"

// reader returns the machine of someone who reads a page: a clone of a project whose image `ci` is published. For the
// pages on build scripts it has only a build.sh, and for the tutorial there is nothing.
func reader(t *testing.T, page, host, busybox string) *testbed.Machine {
	t.Helper()
	upstream := testbed.NewMachine(t)
	upstream.Commit(testbed.Files{"version.txt": "2.1.0a0\n"})
	files := testbed.Files{
		"requirements.txt":      "numpy\n",
		".ci/docker/Dockerfile": "FROM " + busybox + "\nCOPY requirements.txt /ci/\nCMD [\"true\"]\n",
		"imgkey.yaml":           "sources: {torch: {git: " + upstream.Dir + ", ref: main}}\nimages: {ci: {include: requirements.txt}}\n",
	}
	switch name := filepath.Base(page); {
	case name == "scripts.md" || name == "from-pytorch.md":
		delete(files, "imgkey.yaml")
		files[".ci/docker/build.sh"] = "#!/bin/sh\ncase $1 in " + scriptName + ") shift ;; *) exit 1 ;; esac\ncp ../../requirements.txt .\ndocker build \"$@\" .\n"
	case name == "bake-and-compose.md":
		delete(files, "imgkey.yaml")
	case strings.Contains(page, "/guides/"):
		files[".ci/docker/requirements.txt"], files["imgkey.yaml"] = "numpy\n", "images: {ci: {}}"
	}
	origin, m := testbed.NewMachine(t), testbed.NewMachine(t)
	if filepath.Base(page) == "tutorial.md" {
		m.With(testbed.StartEngine(t, testbed.Docker26)) // Its first build must find no step in a cache.
	} else {
		m.With(testbed.SharedEngine(t))
	}
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	if filepath.Base(page) != "tutorial.md" {
		origin.Commit(files)
		origin.Git("branch", "release/1.0")
		m.Git("clone", "--quiet", origin.Dir, ".")
		if m.Setenv("IMGKEY_REGISTRY", host+"/team"); files["imgkey.yaml"] != "" {
			m.Imgkey("resolve", "ci").OK()
		}
	}
	// The test bed's engine has no bridge, so its containers need telling that they have no network.
	testbed.Write(t, m.Home, testbed.Files{"bin/docker": "#!/bin/sh\nPATH=${PATH#*:}\n" +
		`if [ "$1" = run ]; then shift; set -- run --network=none "$@"; fi` + "\nexec docker \"$@\"\n"})
	m.Setenv("PATH", m.Home+"/bin:"+filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH"))
	return m
}

// scriptOf returns a page's commands in order, and the transcript that its console blocks show. A guide's files are
// written where they stand. Commands that start with go or make run in the source tree, and so not here.
func scriptOf(page, text string) (script, transcript string, runs bool) {
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(text, -1) {
		switch language, body := block[1], block[2]; {
		case language == "sh" && !strings.HasPrefix(body, "go ") && !strings.HasPrefix(body, "make "):
			script, runs = script+"{\n"+body+"} >&2\n", true
		case language == "console":
			transcript, runs = transcript+body, true
			for line := range strings.Lines(body) {
				if command, typed := strings.CutPrefix(line, "$ "); typed {
					script += "cat <<'TYPED'\n" + line + "TYPED\n{\n" + command + "} 2>&1\n"
				}
			}
		case language == "yaml" && !strings.Contains(page, "/reference/"):
			if name := regexp.MustCompile(`^# (\w+\.yaml)\n`).FindStringSubmatch(body); name != nil {
				script += "cat >" + name[1] + " <<'FILE'\n" + body + "FILE\n"
			}
		}
	}
	return script, transcript, runs
}

// general takes out what differs from run to run: hashes, times, sizes, and the padding of tables.
func general(text string) string {
	for _, rule := range [][2]string{
		{`\b[0-9a-f]{7,}\b`, "HASH"}, {`\b[\d.]+m?s\b|(less than a|\d+) seconds?`, "TIME"}, {`\b[\d.]+[kMG]B`, "SIZE"}, {` +`, " "},
	} {
		text = regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return strings.TrimSpace(text) + "\n"
}

// The commands of the recipes need their real builds, and run in the recipes' tests.
func TestCommandsRunAndPrintWhatIsShown(t *testing.T) {
	for _, page := range testbed.Pages() {
		if _, _, runs := scriptOf(page, testbed.Read(t, page)); !runs || strings.Contains(page, "/recipe-") {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			registry := testbed.StartRegistry(t)
			busybox := registry.PushBusybox(t)
			script, shown, _ := scriptOf(page, strings.NewReplacer("registry.example.com", registry.Host, "FROM busybox", "FROM "+busybox).Replace(testbed.Read(t, page)))
			printed := general(reader(t, page, registry.Host, busybox).Sh(script))
			pattern := strings.ReplaceAll(regexp.QuoteMeta(general(shown)), "\n\\.\\.\\.\n", "\n(?:[^$].*\n|\n)*?")
			if !regexp.MustCompile(`^` + pattern + `$`).MatchString(printed) {
				t.Errorf("the page shows:\n%s\nand its commands print:\n%s", general(shown), regexp.MustCompile(`(?m)^(#\d.*)?\n`).ReplaceAllString(printed, ""))
			}
		})
	}
}
