package keys_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestBadInputIsRefusedWithItsPlace(t *testing.T) {
	t.Parallel()
	aliasBomb := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		aliasBomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for _, c := range []struct {
		name, dockerfile, config, args string
		says                           []string
	}{
		{name: "missing source", dockerfile: "COPY absent /", says: []string{"Dockerfile:2", "absent", "include"}},
		{name: "ignored source", dockerfile: "COPY hidden /", says: []string{"Dockerfile:2", ".dockerignore", "!hidden"}},
		{name: "link that leaves", dockerfile: "COPY out /", says: []string{"Dockerfile:2", "leaves the context", "include"}},
		{name: "link cycle", dockerfile: "COPY loop /", says: []string{"Dockerfile:2", "cycle"}},
		{name: "stage cycle", dockerfile: "COPY --from=b / /\nFROM scratch AS b\nCOPY --from=0 / /", says: []string{"Dockerfile:2", "cycle"}},
		{name: "stage number", dockerfile: "COPY --from=4 / /", says: []string{"Dockerfile:2", "no stage 4"}},
		{name: "instruction", dockerfile: "\nCOPPY a /", says: []string{"Dockerfile:3", "COPPY"}},
		{name: "pattern", dockerfile: "COPY [a- /", says: []string{"Dockerfile:2", "malformed"}},
		{name: "target", args: "--target lnit", says: []string{"lnit"}},
		{name: "platform", args: "--platform a/b/c/d", says: []string{"not a platform"}},
		{name: "image name", args: "Upper", says: []string{"Upper", "lower-case"}},
		{name: "folder", args: "--context nowhere", says: []string{"no folder nowhere"}},
		{name: "large Dockerfile", dockerfile: strings.Repeat("# filler\n", 1<<17), says: []string{"1 MiB"}},
		{name: "doubling variable", dockerfile: "ENV A=x\n" + strings.Repeat("ENV A=$A$A\n", 60), says: []string{"Dockerfile:23", "1 MiB"}},
		{name: "large config", config: strings.Repeat("# filler\n", 1<<17), says: []string{"imgkey.yaml", "1 MiB"}},
		{name: "alias bomb", config: aliasBomb, says: []string{"imgkey.yaml", "aliases"}},
		{name: "unknown key", config: "images:\n  ci:\n    dokerfile: x\n", says: []string{"imgkey.yaml:3", `did you mean "dockerfile"`}},
		{name: "repeated key", config: "images:\n  ci: {}\n  ci: {}\n", says: []string{"imgkey.yaml:3", "line 2"}},
		{name: "wrong shape", config: "images:\n  ci:\n    args: [A]\n", says: []string{"imgkey.yaml:3", "mapping"}},
		{name: "syntax", config: "images:\n  ci:\n\targs: {}\n", says: []string{"imgkey.yaml:3"}},
		{name: "template", config: "images:\n  ci:\n    args: {A: '{{.Commit}}'}\n", says: []string{"imgkey.yaml:3", "it exists for `tags`"}},
		{name: "missing include", config: "images:\n  ci:\n    include: [gone]\n", says: []string{"imgkey.yaml:3", "gone"}},
		{name: "include that leaves", config: "images:\n  ci:\n    include: [{from: imgkey.yaml, to: ../x}]\n", says: []string{"imgkey.yaml:3", "outside"}},
		{name: "unknown image", config: "images: {lint: {}, test: {}}", args: "tset", says: []string{`did you mean "test"`}},
		{name: "image cycle", dockerfile: "FROM p", config: "images: {a: {contexts: {p: 'image:b'}}, b: {contexts: {p: 'image:a'}}}", says: []string{"a → b → a"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := project(t, files{
				"Dockerfile": scratch + c.dockerfile, "hidden": "", ".dockerignore": "hid*", "loop": "-> loop",
				"out": "-> ../../imgkey.yaml", "../../imgkey.yaml": c.config,
			})
			result := m.Imgkey(append([]string{"key"}, strings.Fields(c.args)...)...).Exits(2, c.says...)
			equal(t, "standard output", result.Stdout, "")
		})
	}
}
