package evidence_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/resolve/internal/project/scaffold/evidence"
)

// find describes each build that some files tell of, in a repository with two Dockerfiles.
func find(files map[string]string) []string {
	dockerfiles := []string{"app/Dockerfile", "docker/ci.Dockerfile"}
	root := fstest.MapFS{dockerfiles[0]: {}, dockerfiles[1]: {}}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	var found []string
	for _, b := range evidence.Find(root, slices.Sorted(maps.Keys(root)), dockerfiles) {
		words := []string{b.Dockerfile, "in", b.Context, b.Target}
		for _, name := range slices.Sorted(maps.Keys(b.Args)) {
			words = append(words, fmt.Sprint(name, "=", strings.ReplaceAll(b.Args[name], evidence.Unknown, "?")))
		}
		found = append(found, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return found
}

const workflow = ".github/workflows/a.yml"

func TestFind(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"the action, whose context is the root by default": {
			map[string]string{workflow: `jobs: {a: {steps: [{uses: docker/build-push-action@v6, with: {file: app/Dockerfile,
              target: test, build-args: "A=${{ env.A }}\nB=${{ secrets.B }}"}}], env: {A: 3.10}}}`},
			[]string{"app/Dockerfile in . test A=3.10 B=?"},
		},
		"a matrix with exclude and include": {
			map[string]string{workflow: `jobs: {a: {strategy: {matrix: {v: [1, 2], exclude: [{v: 2}], include: [{v: 3}, {w: x}]}},
              steps: [{run: "docker build app --build-arg V=${{ matrix.v }}${{ matrix.v == '1' && matrix.w || '' }}"}]}}`},
			[]string{"app/Dockerfile in app V=1x", "app/Dockerfile in app V=3"},
		},
		"a called workflow, and a composite action": {
			map[string]string{
				workflow: "on: push\njobs: {a: {uses: ./.github/workflows/b.yml, with: {folder: app}}}",
				".github/workflows/b.yml": `on: {workflow_call: {inputs: {folder: {required: true}}}}
jobs: {b: {steps: [{uses: ./build, with: {dir: "${{ inputs.folder }}"}}]}}`,
				"build/action.yml": `inputs: {dir: {}, stage: {default: last}}
runs: {steps: [{run: "docker build --target ${{ inputs.stage }} .", working-directory: "${{ inputs.dir }}"}]}`,
			},
			[]string{"app/Dockerfile in app last"},
		},
		"a workflow that calls itself": {
			map[string]string{workflow: "jobs: {a: {uses: ./" + workflow + "}}"},
			nil,
		},
		"a script that finds its own folder": {
			map[string]string{"docker/make.sh": "cd \"$(dirname \"$0\")\"\r\ndiff <(a) b\r\ndocker build $FLAGS -f ci.Dockerfile ..\r\n"},
			[]string{"docker/ci.Dockerfile in ."},
		},
		"a script with a function and a loop": {
			map[string]string{"make.sh": `make() { sudo docker buildx build --build-arg "V=${V:-$2}" "$1"; }
for v in 1 2; do make app $v; done`},
			[]string{"app/Dockerfile in app V=1", "app/Dockerfile in app V=2"},
		},
		"a function that calls itself": {
			map[string]string{"make.sh": "again() { again; again; }; again # docker build"},
			nil,
		},
		"a Makefile": {
			map[string]string{"Makefile": "DOCKER ?= docker\nFILE := docker/ci.Dockerfile\nimage:\n" +
				"\t@$(DOCKER) build -f $(FILE) \\\n\t  --build-arg SHA=$(shell git rev-parse HEAD) app\n"},
			[]string{"docker/ci.Dockerfile in app SHA=?"},
		},
		"a comment and a README, which count least": {
			map[string]string{
				"README.md":            "Run:\n\n    $ docker build -t app app\n",
				"docker/ci.Dockerfile": "# docker build \\\n#   -f docker/ci.Dockerfile .\nFROM a",
				"z.sh":                 "docker build -f app/Dockerfile .",
			},
			[]string{"app/Dockerfile in .", "app/Dockerfile in app", "docker/ci.Dockerfile in ."},
		},
		"a context that only a run would tell": {
			map[string]string{"make.sh": `docker build -f app/Dockerfile "$1"`},
			nil,
		},
	} {
		if diff := cmp.Diff(c.want, find(c.files)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
