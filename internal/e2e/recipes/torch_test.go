//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// testArchs are fewer than the recipe's, since nvcc's time goes by their number.
const testArchs = "8.0 9.0+PTX"

// torchProject is the torch recipe with one cell of each edition, on the test bed's GCC and Python.
type torchProject struct {
	*project
	upstream upstream
}

func newTorchProject(t *testing.T) torchProject {
	t.Helper()
	p := torchProject{project: newProject(t)}
	p.upstream = newUpstream(p.project)
	p.Imgkey("init", "--recipe", "torch").OK()
	devel := p.base("devel")
	p.edit("imgkey.yaml", "ubuntu:20.04", devel)
	p.edit("imgkey.yaml", "ubuntu:24.04", devel)
	p.edit("imgkey.yaml", "gcc: 13", "gcc: 11")
	p.edit("imgkey.yaml", "python: 3.12", "python: 3.10")
	// Changing conda's packages would take longer than all the compiles.
	p.edit("imgkey.yaml", "pins: numpy<2 setuptools<70", `pins: ""`)
	p.edit("imgkey.yaml", micromambaImage, p.base("micromamba"))
	p.edit("imgkey.yaml", "7.0 7.5 8.0 8.6 8.9 9.0+PTX", testArchs)
	p.edit("imgkey.yaml", "8.0 8.6 8.9 9.0 10.0 12.0+PTX", testArchs)
	p.Write(testbed.Files{".ci/docker/editions.yaml": fmt.Sprintf(`include:
  - &base {channel: release, cell: base-cuda12.6, edition: base, cuda: 12.6, nccl: "", devel: %[1]q, runtime: %[2]q, build-packages: "", packages: ""}
  - {<<: *base, channel: nightly, cell: nccl-cuda12.6, edition: nccl, nccl: 2.30.4-1}
  - {<<: *base, channel: nightly, cell: cpu, edition: cpu, cuda: ""}
`, devel, p.base("runtime"))})
	p.Imgkey("lock").OK()
	p.Commit(nil)

	origin := t.TempDir()
	p.Git("init", "-q", "--bare", origin)
	p.Git("remote", "add", "origin", origin)
	p.Git("push", "-q", "origin", "main")
	return p
}

// startNight does what the workflow's first job does, and checks out its commit as the other jobs do.
func (p torchProject) startNight() {
	p.t.Helper()
	p.Git("checkout", "-q", "--force", "main")
	night := p.Output(p.Dir + "/.ci/commit-night")
	p.Git("checkout", "-q", "--force", "--detach", night)
	p.Git("update-ref", "-d", "refs/remotes/origin/nightly") // actions/checkout fetches no branch for a commit's hash.
	p.Setenv("CI", "true")
}

var lockHour = regexp.MustCompile(`(?m)^hour: "?([0-9.]{13})`)

// wantTags checks that each named image has tonight's tag. In a pattern, the verbs are the commit and the hour.
func (p torchProject) wantTags(images []testbed.Image, patterns map[string]string) {
	p.t.Helper()
	hour := lockHour.FindStringSubmatch(testbed.Read(p.t, p.Dir, "imgkey.lock"))[1]
	for name, pattern := range patterns {
		repository, _, _ := strings.Cut(name, ":")
		tagged := p.registry.Host + "/ci/" + repository + ":" + fmt.Sprintf(pattern, head(p.Machine), hour)
		equal(p.t, "the digest of "+tagged, p.Output("crane", "digest", tagged), p.Output("crane", "digest", refOf(p.t, images, name)))
	}
}

// describeTorch prints what is installed, and loads each compiled extension.
const describeTorch = `
cd /opt/conda/lib/python3.10/site-packages
python - <<'PY'
from importlib.metadata import version
import torch, torchaudio, torchvision
for name in "torch", "torchvision", "torchaudio", "triton", "deepspeed", "flash_attn":
    print(name, version(name))
print("extensions", torch._C.answer, torchvision.library.nms(), torchaudio.library.lfilter())
s = torch.settings
print("nccl", [s.USE_SYSTEM_NCCL, s.USE_UCC, s.USE_DISTRIBUTED].count("1"))
PY
echo deepspeed/*.so`

func TestTorchRelease(t *testing.T) {
	t.Parallel()
	p := newTorchProject(t)
	const cell, extras = "torch:base-cuda12.6", "torch-extras:base-cuda12.6-flash2.0.2"
	const tag = "%s-base-%s-cuda12.6-torch2.0.1-vision0.15.2-audio2.0.2"
	result := p.resolve(cell, extras).Exits(0, "-march=x86-64-v3 -D__AVX256__")
	images := result.Images()
	if strings.Contains(result.Stderr, "-march=native") {
		t.Errorf("DeepSpeed was compiled for the builder's own CPU:\n%s", result.Stderr)
	}
	p.wantTags(images, map[string]string{cell: tag, extras: tag + "-flash2.0.2"})
	equal(t, "the release", p.inside(refOf(t, images, extras), describeTorch), lines(
		"torch 2.0.1", "torchvision 0.15.2", "torchaudio 2.0.2", "triton 2.1.0", "deepspeed 0.10.1", "flash_attn 2.0.2",
		"extensions 42 3 3", "nccl 0", "deepspeed/async_io_op.so deepspeed/cpu_adam_op.so"))

	p.Git("checkout", "-q", "-b", "try/this")
	p.wantTags(p.resolve(cell).Images(), map[string]string{cell: "try_this-" + tag})

	p.edit("imgkey.yaml", testArchs, "9.0 12.0")
	failed := p.resolve(cell).Exits(1, "GPU architecture 12.0", nvccArchs)
	if strings.Contains(failed.Stderr, "[build-torch 1/1] RUN") {
		t.Errorf("the compile began before the list was checked:\n%s", failed.Stderr)
	}
}

func TestTorchForTheCPU(t *testing.T) {
	t.Parallel()
	p := newTorchProject(t)
	p.edit("imgkey.yaml", `TORCH_BUILD_ENV: ""`, `TORCH_BUILD_ENV: USE_MKLDNN='no thanks'`)
	const cell, wheel = "nightly-torch:cpu", "torch-wheel:nightly-cpu"
	equal(t, "the cell's parts", p.missing(cell), []string{"audio-wheel:nightly-cpu", cell, wheel, "vision-wheel:nightly-cpu"})

	p.Setenv("MAX_JOBS", "7")
	ref := p.resolve(cell).Is("built").Ref
	equal(t, "the settings of torch's build", p.inside(ref, `python -c 'from torch import settings as s; print(s.USE_CUDA, s.MAX_JOBS, s.USE_MKLDNN)'`),
		"0 7 no thanks")
	p.Setenv("MAX_JOBS", "")
	equal(t, "misses with no MAX_JOBS", p.missing(cell), nil)

	p.upstream.torch.Commit(testbed.Files{"aten/src/ATen/add.cpp": "extern \"C\" int at_add(int a, int b) { return a - b; }\n"})
	p.Imgkey("lock", "--update", "nightly_torch").OK()
	p.resolve(wheel).Exits(1, "smoke_torch", "AssertionError")
	equal(t, "misses after a wheel that cannot add", p.missing(wheel), []string{wheel})
}

// The other tests replace the editions. This one keys the recipe's own, which needs no base image.
func TestTorchEditions(t *testing.T) {
	t.Parallel()
	p := newTorchProject(t)
	p.Write(testbed.Files{".ci/docker/editions.yaml": regexp.MustCompile(`(nvidia/|ghcr.io/|ubuntu:)\S+`).ReplaceAllString(
		testbed.Read(t, recipesDir(), "torch/.ci/docker/editions.yaml"), p.registry.Host+"/bases:devel")})
	names := p.missing()
	for image, cells := range map[string]int{"torch": 7, "torch-extras": 12, "nightly-torch": 5, "nightly-torch-extras": 4} {
		others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasPrefix(name, image+":") })
		equal(t, "cells of "+image, len(names)-len(others), cells)
	}
}
