//go:build interop

package interop_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// The workflows run as they are written, but for the registry's host. Their images are tiny ones of the same names and
// depths: internal/e2e/recipes builds the real ones.

// workflowDockerfile takes the base. Its programs print what they were started with.
const workflowDockerfile = `FROM %s
COPY --chmod=755 program /bin/pytest
COPY --chmod=755 program /bin/python
COPY --chmod=755 program /bin/pip
COPY --chmod=755 bash /bin/bash
`

// theirActions stand in for other people's actions, by their repositories.
var theirActions = map[string]string{
	// As the real one, it makes a branch only if it is not given a commit.
	"actions/checkout@v4": `name: checkout
inputs: {ref: {required: false}}
runs:
  using: composite
  steps:
    - shell: bash
      env: {REF: "${{ inputs.ref }}"}
      run: |
        git init -q . && git remote add origin "$ORIGIN"
        git fetch -q --depth 1 origin "${REF:-+refs/heads/main:refs/remotes/origin/main}"
        if [ -n "$REF" ]; then git checkout -q FETCH_HEAD; else git checkout -q -B main origin/main; fi
`,
	"actions/upload-artifact@v4": `name: upload-artifact
inputs: {name: {required: true}, path: {required: true}}
runs:
  using: composite
  steps:
    - shell: bash
      env: {FOLDER: "${{ inputs.path }}"}
      run: echo "uploaded $(ls "$FOLDER" | xargs)"
`,
}

// hosted is a repository whose workflows act runs, on this machine and with an engine that is empty at first.
type hosted struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	engine   *testbed.Engine
	base     string
}

func newHosted(t *testing.T, images string) hosted {
	t.Helper()
	h := hosted{Machine: testbed.NewMachine(t), t: t, registry: testbed.StartRegistry(t)}
	h.engine = testbed.StartEngine(t, testbed.Docker26)
	h.With(h.engine)
	h.base = h.registry.PushBusybox(t)
	h.Commit(testbed.Files{
		"imgkey.yaml":           "registry: " + h.registry.Host + "/acme/project\n" + images,
		".ci/docker/Dockerfile": fmt.Sprintf(workflowDockerfile, h.base),
		".ci/docker/program":    "#!/bin/sh\necho \"${0##*/} ran in the image with: $*\"\n",
		".ci/docker/bash":       "#!/bin/sh\nexec sh \"$@\"\n",
		"child/Dockerfile":      "FROM base\nCOPY Dockerfile /\n",
	})
	h.Git("clone", "-q", "--bare", ".", h.origin())
	h.Git("-C", h.origin(), "config", "uploadpack.allowAnySHA1InWant", "true")
	return h
}

func (h hosted) origin() string {
	return h.Home + "/origin.git"
}

// push commits files, with this test's registry in them, and pushes.
func (h hosted) push(files testbed.Files) {
	files = maps.Clone(files)
	for name, text := range files {
		files[name] = strings.ReplaceAll(text, "ghcr.io", h.registry.Host)
	}
	h.Commit(files)
	h.Git("push", "-q", h.origin(), "main")
}

// emptyEngine makes the next job that of a new runner.
func (h hosted) emptyEngine() {
	h.Docker("system", "prune", "--all", "--force")
	testbed.Check(h.t, os.RemoveAll(h.Cache))
}

// act runs the workflows of an event, and returns their log.
func (h hosted) act(event string, flags ...string) testbed.Result {
	h.t.Helper()
	ours := h.t.TempDir()
	h.Output("cp", "-R", testbed.Root()+"/action.yml", testbed.Root()+"/setup", ours)
	args := []string{
		event, "--no-cache-server", "--action-offline-mode", "--container-daemon-socket=-", "--network=host",
		"--secret=GITHUB_TOKEN=token", "--var=REGISTRY=" + h.registry.Host, "--actor=ci",
		"--env=ORIGIN=" + h.origin(), "--env=GITHUB_REPOSITORY=acme/project",
		"--local-repository=imgkey/imgkey@main=" + ours,
	}
	for _, label := range []string{"ubuntu-latest", "ubuntu-24.04-arm", "self-hosted"} {
		args = append(args, "--platform="+label+"=-self-hosted")
	}
	for repository, action := range theirActions {
		dir := h.t.TempDir()
		testbed.Write(h.t, dir, testbed.Files{"action.yml": action})
		args = append(args, "--local-repository="+repository+"="+dir)
	}
	h.Setenv("ACT_DISABLE_VERSION_CHECK", "1")
	return h.Run(testbed.InteropProgram(h.t, "act"), slices.Concat(args, []string{"--no-skip-checkout"}, flags)...)
}

// arePublished checks that the images are hits for a machine with no engine.
func (h hosted) arePublished(args ...string) {
	h.t.Helper()
	lookUp := append([]string{"resolve", "--no-build", "--no-push"}, args...)
	testbed.NewMachine(h.t).In(h.Dir).Imgkey(lookUp...).OK()
}

const (
	oneImage  = "images: {ci: {network: none, lazy: true}}"
	ranPytest = "pytest ran in the image"
	isLazy    = "fetched as containers read"
)

// guideCases has a test for each workflow of each guide, in the order of the page.
var guideCases = map[string][]func(t *testing.T, workflow testbed.Files){
	"github-actions.md": {
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, oneImage)
			h.push(workflow)
			// The image has no git for the stand-in, so act copies the checkout into the job's container.
			h.act("push", "--no-skip-checkout=false").OK().Prints(ranPytest)
		},
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, "images: {a: {network: none}, b: {network: none, labels: {b: b}}}")
			h.push(workflow)
			h.act("push").OK()
			h.arePublished()
		},
	},
	"multi-arch.md": {
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, "images: {ci: {platforms: [linux/amd64, linux/arm64]}}")
			h.push(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY program /\n"})
			h.push(workflow)
			h.act("push").OK()
			h.arePublished()
		},
	},
	"from-pytorch.md": {
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, "")
			h.Git("rm", "-q", "imgkey.yaml")
			h.push(testbed.Files{".ci/docker/build.sh": "#!/bin/sh\nshift\nexec docker build --network=none \"$@\" .\n"})
			h.Output("chmod", "+x", ".ci/docker/build.sh")
			h.push(workflow)
			h.act("push").OK()
			tags := h.Sh("crane ls --full-ref " + h.registry.Host + "/$(crane catalog " + h.registry.Host + " | grep clang12)")
			testbed.Equal(t, "the tree-hash tag is set", strings.Contains(tags, h.Git("rev-parse", "HEAD:.ci/docker")), true)
		},
	},
	"faster-starts.md": {
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, oneImage)
			h.push(workflow)
			h.act("push").OK().Prints(ranPytest)
			h.emptyEngine()
			h.act("pull_request").OK().Prints(isLazy, ranPytest)
		},
		func(t *testing.T, workflow testbed.Files) {
			t.Helper()
			h := newHosted(t, oneImage)
			h.push(workflow)
			h.Imgkey("resolve").OK()
			h.emptyEngine()
			h.act("push").OK().Prints("lazy image", ranPytest+" with: --shard 2")
			testbed.Eventually(t, "the container ended with its job", func() bool { return h.Docker("ps", "-aq") == "" })
		},
	},
}

func TestTheWorkflowsOfTheGuides(t *testing.T) {
	for _, page := range testbed.Pages() {
		name := filepath.Base(page)
		workflows := testbed.Blocks(t, page, "yaml", "# .github/workflows/")
		if len(workflows) != len(guideCases[name]) {
			t.Fatalf("%s has %d workflows, and %d tests", name, len(workflows), len(guideCases[name]))
		}
		for n, workflow := range workflows {
			t.Run(fmt.Sprint(name, "-", n), func(t *testing.T) {
				t.Parallel()
				guideCases[name][n](t, testbed.Files{".github/workflows/guide.yml": workflow})
			})
		}
	}
}

// pushWorkflowsOf pushes all that a recipe has below .github, and further files of it.
func (h hosted) pushWorkflowsOf(recipe string, further ...string) {
	written := testbed.NewMachine(h.t)
	written.Imgkey("init", "--recipe", recipe).OK()
	files := testbed.Files{}
	for _, name := range append(strings.Fields(written.Output("find", ".github", "-type", "f")), further...) {
		files[name] = testbed.Read(h.t, written.Dir, name)
	}
	h.Write(files)
	for _, script := range further {
		h.Output("chmod", "+x", script)
	}
	h.push(files)
}

// childOf returns the config of an image that starts from another.
func childOf(parent string) string {
	return "{context: child, contexts: {base: 'image:" + parent + "'}}"
}

func TestTheWorkflowOfTheCIImageRecipe(t *testing.T) {
	t.Parallel()
	h := newHosted(t, oneImage)
	h.pushWorkflowsOf("ci-image")
	h.act("push").OK()
	h.arePublished()
	h.act("schedule").OK()
}

func TestTheWorkflowsOfTheTorchRecipe(t *testing.T) {
	t.Parallel()
	source := testbed.NewMachine(t)
	source.Commit(testbed.Files{"version.txt": "1"})
	h := newHosted(t, fmt.Sprintf(`main-branches: [main, nightly]
sources:
  nightly_torch: &source {git: "file://%s", ref: main}
  nightly_vision: *source
  nightly_audio: *source
images:
  wheel: {}
  other-wheel: %s
  torch: %s
  torch-extras: %s
  nightly-torch: {contexts: {source: "source:nightly_torch"}, context: nightly}
  nightly-torch-extras: %s
`, source.Dir, childOf("wheel"), childOf("other-wheel"), childOf("torch"), childOf("nightly-torch")))
	h.Write(testbed.Files{"nightly/Dockerfile": "FROM scratch\nCOPY --from=source version.txt /\n"})
	h.Imgkey("lock").OK()
	h.pushWorkflowsOf("torch", ".ci/commit-night")

	h.act("push").OK()
	h.arePublished("torch-extras")

	source.Commit(testbed.Files{"version.txt": "2"})
	h.act("schedule").OK()
	h.Git("fetch", "-q", h.origin(), "nightly")
	h.arePublished("--at=FETCH_HEAD", "nightly-torch-extras")
	h.Output("crane", "digest", h.registry.Host+"/acme/project/nightly-torch:last")
}

func TestTheWorkflowOfTheXLARecipe(t *testing.T) {
	t.Parallel()
	h := newHosted(t, fmt.Sprintf(`images:
  torch-cuda-wheel: {}
  cuda-plugin-wheel: {}
  torch-xla-wheel: %[1]s
  vision-wheel: %[1]s
  xla-test:
    matrix: {torch: [cpu, cuda]}
    variant: "{{.Matrix.torch}}-torch"
    context: child
    contexts: {base: "image:torch-xla-wheel"}
`, childOf("torch-cuda-wheel")))
	h.pushWorkflowsOf("xla")
	const workflow = ".github/workflows/xla.yml"
	withoutGPU := strings.Replace(testbed.Read(t, h.Dir, workflow), "--gpus all", "--network none", 1)
	h.push(testbed.Files{workflow: withoutGPU})

	h.act("push").OK().Prints("python ran in the image with: test/test_triton.py", "uploaded cuda-plugin torch-cuda")
	h.arePublished()
}
