//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// newXLAProject is the xla recipe in a stand-in for a PyTorch/XLA checkout.
func newXLAProject(t *testing.T) (*project, upstream) {
	t.Helper()
	p := newProject(t)
	u := newUpstream(p)
	copyStandIn(t, "xla", p.Dir)
	p.Write(testbed.Files{
		".torch_commit": "# 2025-09-29\n" + u.torch.Git("rev-parse", "release/2.8"),
		// The real checkout has this link, which leads out of it.
		"external": "-> bazel-out/../../../external",
	})
	p.Imgkey("init", "--recipe", "xla").OK()

	const cuda = "nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04"
	devel := p.base("devel")
	p.edit("imgkey.yaml", "TEST_IMAGE: "+cuda, "TEST_IMAGE: "+p.base("runtime"))
	p.edit("imgkey.yaml", cuda, devel)
	p.edit("imgkey.yaml", "ubuntu:22.04", devel)
	p.edit("imgkey.yaml", micromambaImage, p.base("micromamba"))
	p.edit("imgkey.yaml", "7.0 7.5 8.0 9.0", testArchs)
	p.edit("imgkey.yaml", "PYTHON_VERSION: 3.11", "PYTHON_VERSION: 3.10")
	p.Imgkey("lock").OK()
	p.Commit(nil)
	return p, u
}

func TestXLA(t *testing.T) {
	t.Parallel()
	p, u := newXLAProject(t)
	torchVersion := "2.8.0a0+" + u.torch.Git("rev-parse", "--short=7", "release/2.8")

	p.Setenv("BAZEL_REMOTE_CACHE", "1")
	result := p.resolve("xla-test").Exits(0, "config definition build:remote_cache")
	p.Setenv("BAZEL_REMOTE_CACHE", "")
	equal(t, "misses on a fork, which has no remote cache", p.missing(), nil)
	equal(t, "builds of torch_xla for two test images", strings.Count(result.Stderr, "Target //:_XLAC.so up-to-date"), 1)

	const native = "-cp310-cp310-linux_x86_64.whl"
	for image, wheel := range map[string]string{
		"torch-cuda-wheel":  "torch-" + torchVersion + native,
		"torch-cpu-wheel":   "torch-" + torchVersion + native,
		"torch-xla-wheel":   "torch_xla-2.8.0" + native,
		"vision-wheel":      "torchvision-0.29.0a0+" + head(u.vision) + native,
		"cuda-plugin-wheel": "torch_xla_cuda_plugin-2.8.0-py3-none-any.whl",
		"triton-wheel":      "triton-3.0.0-py3-none-any.whl",
	} {
		files := p.exported(image)
		equal(t, "the files of "+image, files, []string{wheel})
	}

	// pip records the SHA-256 of the wheel that each package came from.
	const origins = `cd /opt/conda/lib/python3.10/site-packages
		cat torch_xla-*/direct_url.json torch_xla_cuda_plugin-*/direct_url.json torchvision-*/direct_url.json | grep -o 'sha256=[0-9a-f]*'`
	cpu, cuda := refOf(t, result.Images(), "xla-test:cpu-torch"), refOf(t, result.Images(), "xla-test:cuda-torch")
	equal(t, "the wheels in the two test images", p.inside(cuda, origins), p.inside(cpu, origins))
	equal(t, "the plugin's GPU code", p.inside(cuda, `cd /opt/conda/lib/python3.10/site-packages; python -c 'import triton'
		cuobjdump --list-elf torch_xla_cuda_plugin/lib/*.so | grep -o 'sm_[0-9]*' | sort -u`), lines("sm_80", "sm_90"))
	for image, want := range map[string]string{"xla-test:cpu-torch": "0 43 3", "xla-test:cuda-torch": "1 43 3"} {
		got := p.Output("imgkey", "run", image, "--shm-size", "1g", "--env", "PJRT_DEVICE=CUDA", "--", "python", "test/test_operations.py")
		equal(t, "the test in "+image, got, want)
	}

	p.Commit(testbed.Files{"test/test_new.py": "pass\n", "docs/new.md": "New\n", "torch_xla/__pycache__/old.pyc": "stale"})
	equal(t, "misses after edits that no wheel reads", p.missing(), nil)

	p.edit("torch_xla/csrc/init_python_bindings.cpp", "at_answer(), 1", "at_answer(), 2")
	equal(t, "misses after an edit to XLA's source", p.missing(), []string{"torch-xla-wheel", "xla-test:cpu-torch", "xla-test:cuda-torch"})
	// On an empty runner, the generated code comes from Bazel's cache, which only the registry has carried there.
	rebuilt := p.onEmptyRunner().resolve("torch-xla-wheel").Exits(0, "Target //:_XLAC.so up-to-date", "1 disk cache hit")
	if strings.Contains(rebuilt.Stderr, "[build-torch-c") {
		t.Errorf("torch was compiled again:\n%s", rebuilt.Stderr)
	}

	u.torch.Git("update-ref", "refs/pull/123/head", u.torch.Commit(testbed.Files{"README.md": "A pull request\n"}))
	p.Write(testbed.Files{".torch_pin": "#123\n"})
	p.Imgkey("plan").Exits(2, "lock")
	p.Imgkey("lock").OK()
	equal(t, "misses after torch moved", p.missing(), []string{
		"torch-cpu-wheel", "torch-cuda-wheel", "torch-xla-wheel", "vision-wheel", "xla-test:cpu-torch", "xla-test:cuda-torch",
	})

	p.Git("rm", "-qf", ".torch_commit")
	p.Output("rm", ".torch_pin")
	p.Imgkey("lock").Exits(2, "the source torch has no ref", ".torch_pin")
}

func TestXLAPlugin(t *testing.T) {
	t.Parallel()
	p, _ := newXLAProject(t)
	failed := p.resolve("cuda-plugin-wheel", "--build-arg", "CUDA_ARCHS=3.5").Exits(1, "GPU architecture 3.5", nvccArchs)
	if strings.Contains(failed.Stderr, "Reading rc options") {
		t.Errorf("Bazel began before the list was checked:\n%s", failed.Stderr)
	}

	p.Git("rm", "-rq", "plugins/cuda")
	p.resolve("cuda-plugin-wheel").Is("built")
	files := p.exported("cuda-plugin-wheel")
	equal(t, "wheels of a checkout with no plugin", len(files), 0)
}
