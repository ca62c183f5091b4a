package project_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

type files = testbed.Files

// newCheckout commits a project whose image reads the folder `files`, the file `pin` and the variable V.
func newCheckout(t *testing.T) *testbed.Machine {
	t.Helper()
	for _, name := range []string{"CI", "GITHUB_ACTIONS", "GITHUB_EVENT_NAME", "GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF"} {
		t.Setenv(name, "")
	}
	m := testbed.NewMachine(t)
	m.Commit(files{
		"imgkey.yaml":        "devcontainer: .devcontainer.json\nunkeyed-args: [STAMP]\ndefaults: {args: {PIN: '{{file \"pin\"}}'}}",
		".devcontainer.json": `{"build": {"dockerfile": "Dockerfile", "args": {"V": "${localEnv:V:default}"}}}`,
		"Dockerfile":         "FROM scratch\nARG V PIN STAMP\nENV A=$V$PIN\nLABEL b=$STAMP\nCOPY files /",
		"files/a":            "a",
		"files/b":            "b",
		"pin":                "1",
		".gitignore":         ".env",
	})
	return m
}

func open(t *testing.T, m *testbed.Machine, flags project.Flags) (*project.Project, []target.Target) {
	t.Helper()
	p := testbed.Must(project.Open(t.Context(), project.Options{Dir: m.Dir, Flags: flags, Log: ui.New(nil, ui.Quiet)}))
	return p, testbed.Must(p.Targets(t.Context()))
}

func metaOf(t *testing.T, m *testbed.Machine, args map[string]string) cache.Meta {
	t.Helper()
	p, targets := open(t, m, project.Flags{Args: args})
	return testbed.Must(p.Meta(t.Context(), targets[0]))
}

func TestWhatIsReadFromOutsideTheCommit(t *testing.T) {
	for name, c := range map[string]struct {
		files    files
		shell    string
		variable string
		args     map[string]string
		outside  int // how many inputs have a name; -1 if the commit has them all
	}{
		"nothing":                          {outside: -1},
		"a file that nothing reads":        {files: files{"README": "x"}, outside: -1},
		"a variable with its default":      {variable: "default", outside: -1},
		"an arg that nothing reads":        {args: map[string]string{"OTHER": "x"}, outside: -1},
		"an edit":                          {files: files{"files/a": "edited"}, outside: 1},
		"an ignored file":                  {files: files{"files/.env": "x"}, outside: 1},
		"a template's file":                {files: files{"pin": "2"}, outside: 1},
		"a variable":                       {variable: "mine", outside: 1},
		"an arg":                           {args: map[string]string{"PIN": "2"}, outside: 1},
		"an arg that is outside the key":   {args: map[string]string{"STAMP": "x"}, outside: 1},
		"a deleted file":                   {shell: "rm files/b", outside: 0},
		"a folder, a variable and an edit": {files: files{"files/new/a": "", "files/new/b": "", "pin": "2"}, variable: "x", outside: 3},
	} {
		t.Run(name, func(t *testing.T) {
			m := newCheckout(t)
			m.Write(c.files)
			m.Sh(c.shell)
			if c.variable != "" {
				t.Setenv("V", c.variable)
			}
			testbed.Equal(t, "inheritable from a laptop", metaOf(t, m, c.args).Inheritable, c.outside < 0)

			t.Setenv("CI", "true")
			inCI := metaOf(t, m, c.args)
			testbed.Equal(t, "inheritable from CI", inCI.Inheritable, true)
			testbed.Equal(t, "the inputs that it records", len(inCI.Generated), max(c.outside, 0))
		})
	}
}

func TestPlainerProjectsHaveTheCleanKey(t *testing.T) {
	m := newCheckout(t)
	_, clean := open(t, m, project.Flags{})
	t.Setenv("V", "mine")
	p, _ := open(t, m, project.Flags{Args: map[string]string{"PIN": "2"}})
	found := false
	for _, plainer := range p.Plainer() {
		found = found || testbed.Must(plainer.Targets(t.Context()))[0].Key == clean[0].Key
	}
	testbed.Equal(t, "one has it", found, true)
}

func TestWhatIsOnTheMainline(t *testing.T) {
	for name, c := range map[string]struct {
		shell, variables, want string
	}{
		"main":                     {want: "main true"},
		"a side branch":            {shell: "git checkout -qb topic", want: "topic false"},
		"main's head, detached":    {shell: "git checkout -q --detach", want: "main true"},
		"another commit, detached": {shell: "git checkout -q --detach && git commit -q --allow-empty -m x", want: "detached false"},
		"a pull request":           {variables: "GITHUB_EVENT_NAME=pull_request GITHUB_HEAD_REF=main", want: "main false"},
		"CI's branch":              {shell: "git checkout -q --detach", variables: "GITHUB_REF_NAME=topic", want: "topic false"},
		"the remote's default": {
			shell: "git update-ref refs/remotes/origin/dev HEAD && git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/dev",
			want:  "main false",
		},
		"a damaged repository": {shell: "rm .git/HEAD", want: " false"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newCheckout(t)
			m.Sh(c.shell)
			for pair := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			p, _ := open(t, m, project.Flags{})
			testbed.Equal(t, "the branch", fmt.Sprint(p.Branch(t.Context()), " ", p.OnMainline(t.Context())), c.want)
		})
	}
}

func TestLabelsTellTwoImagesOfAKeyApart(t *testing.T) {
	m := testbed.NewMachine(t)
	m.Commit(files{".ci/docker/Dockerfile": "FROM scratch\nENV A=1", "imgkey.yaml": `images:
  a: {labels: {commit: "{{.Commit}}", role: web}}
  b: {labels: {commit: "{{.Commit}}", role: web}}
  c: {annotations: {commit: "{{.Commit}}", role: web}}
  d: {}`})
	_, before := open(t, m, project.Flags{})
	m.Commit(nil)
	_, after := open(t, m, project.Flags{})
	testbed.Equal(t, "the same labels on a later commit", after[1].Labels, before[0].Labels)
	testbed.Equal(t, "annotations pass for labels", after[2].Labels == after[0].Labels, false)
	testbed.Equal(t, "with none", after[3].Labels, "")
}
