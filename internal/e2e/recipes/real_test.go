//go:build testbed && real

package recipes_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	// torchLibraries are Debian's packages of what PyTorch has as submodules.
	torchLibraries = "libblas-dev liblapack-dev libcpp-httplib-dev libcpuinfo-dev libeigen3-dev libflatbuffers-dev libfmt-dev " +
		"libfp16-dev libfxdiv-dev libonnx-dev libprotobuf-dev libprotoc-dev libpsimd-dev libpthreadpool-dev libsleef-dev " +
		"nlohmann-json3-dev protobuf-compiler"
	leastTorch = "USE_SYSTEM_LIBS=1 ONNX_NAMESPACE=onnx BLAS=Generic GENERIC_BLAS_LIBRARIES=blas " +
		"DEBUG=1 CMAKE_C_FLAGS_DEBUG=-O0 CMAKE_CXX_FLAGS_DEBUG='-O0 -w' CMAKE_PROJECT_INCLUDE=/etc/least.cmake " +
		"USE_DISTRIBUTED=0 USE_FBGEMM=0 USE_ITT=0 USE_KINETO=0 USE_MKLDNN=0 USE_NNPACK=0 USE_NUMA=0 USE_OPENMP=0 " +
		"USE_PYTORCH_QNNPACK=0 USE_ROCM=0 USE_XNNPACK=0 USE_XPU=0"
	realCell = "nightly-torch:cpu"
)

// realProject is the torch recipe's CPU edition on Debian 13, with one of its sources replaced by a real one.
type realProject struct {
	*project
	debian string
	source *testbed.Machine
}

func newRealProject(t *testing.T, packages, pins string, registrySettings ...string) realProject {
	t.Helper()
	p := realProject{project: newProject(t, registrySettings...)}
	newUpstream(p.project)
	p.source = p.In(t.TempDir())
	p.debian = p.pushDebian13()
	p.Git("remote", "add", "origin", "https://example.invalid/real") // So that each run owns what the last one left.

	p.Imgkey("init", "--recipe", "torch").OK()
	p.Write(testbed.Files{".ci/docker/editions.yaml": fmt.Sprintf(`include:
  - {channel: nightly, cell: cpu, edition: cpu, cuda: "", nccl: "", devel: %[1]q, runtime: %[1]q, build-packages: %[2]q, packages: %[2]q}
`, p.debian, packages)})
	config := testbed.Read(t, p.Dir, "imgkey.yaml")
	// The images that need a GPU or a release have no cell left.
	config = regexp.MustCompile(`(?s)  (deepspeed-wheel|flash-wheel|torch-extras|nightly-torch-extras):.*?\n\n`).ReplaceAllString(config, "")
	p.Write(testbed.Files{"imgkey.yaml": regexp.MustCompile(`ubuntu:\d\d\.04`).ReplaceAllString(config, p.debian)})
	p.edit("imgkey.yaml", "{channel: release}, channels", "{channel: nightly}, channels")
	p.edit("imgkey.yaml", micromambaImage, p.base("micromamba"))
	p.edit("imgkey.yaml", `pins: ""`, "pins: "+pins)
	p.withoutWheel("audio")
	return p
}

func (p realProject) pushDebian13() string {
	p.t.Helper()
	m := p.In(p.t.TempDir())
	copyStandIn(p.t, "real", m.Dir)
	m.Output("cp", caBundle, "ca.crt")
	// Its times differ from run to run, and a new base would empty the builder's cache.
	tar := filepath.Join(testbed.Tools(p.t), "debian-13.tar")
	if !exists(tar) {
		m.Output("mmdebstrap", "--quiet", "--variant=minbase", "--include=ca-certificates", "trixie", "debian.tar")
		m.Output("mv", "debian.tar", tar)
	}
	m.Output("cp", tar, "debian.tar")
	ref := p.registry.Host + "/bases:debian-13"
	m.Docker("build", "--quiet", "--network", "none", "--tag", ref, ".")
	m.Docker("push", "--quiet", ref)
	return ref
}

// withoutWheel leaves a project's wheel out of the images.
func (p realProject) withoutWheel(name string) {
	p.t.Helper()
	p.edit("imgkey.yaml", `"image:`+name+`-wheel:{{.Matrix.channel}}-{{.Matrix.cell}}"`, ".ci/docker/no-wheels")
}

// useDebianSource makes a repository of a source package of Debian 13, after a script has run in it.
func (p realProject) useDebianSource(wanted, repository, script string) {
	p.t.Helper()
	p.Docker("run", "--rm", "--network", "host", "--volume", p.source.Dir+":/out",
		"--volume", testbed.Must(filepath.Abs("testdata/real"))+":/scripts:ro", p.debian, "bash", "-euc", `
		sed -i 'p; s/^deb /deb-src /' /etc/apt/sources.list
		apt-get update -qq && apt-get install -qq -y --no-install-recommends dpkg-dev flatbuffers-compiler >/dev/null
		cd /tmp && apt-get source -qq --download-only $0
		`+script+`
		cp -a . /out`, wanted)
	p.source.Git("init", "-q")
	p.source.Git("add", "--force", ".")
	p.source.Commit(nil)
	p.edit("imgkey.yaml", "https://github.com/"+repository+", ref: main", p.source.Dir+", ref: main")
}

// build resolves the cell with its log on the terminal, since it may take hours.
func (p realProject) build(what, image string) (time.Duration, string) {
	p.t.Helper()
	cmd := p.Command("imgkey", "resolve", "--network", "host", image)
	var log strings.Builder
	cmd.Stderr = io.MultiWriter(os.Stderr, &log)
	start := time.Now()
	testbed.Check(p.t, cmd.Run())
	took := time.Since(start)
	p.t.Logf("%s: %.0f s", what, took.Seconds())
	return took, log.String()
}

// onEmptyRunner also makes sure that only the registry lies between two builds.
func (p realProject) onEmptyRunner() realProject {
	p.project = p.project.onEmptyRunner()
	return p
}

// wantCcacheHits returns ccache's count, which must be of 95% hits or more.
func wantCcacheHits(t *testing.T, log string) string {
	t.Helper()
	count := regexp.MustCompile(`ccache: (\d+) hits, (\d+) misses`).FindStringSubmatch(log)
	hits, misses := testbed.Must(strconv.Atoi(count[1])), testbed.Must(strconv.Atoi(count[2]))
	if misses == 0 || hits < 19*misses {
		t.Errorf("%s after an edit of one file", count[0])
	}
	return count[0]
}

// hit returns the cell's reference, as a machine with an empty cache and no engine finds it.
func (p realProject) hit() string {
	p.t.Helper()
	return p.withoutEngine().Imgkey("resolve", "--json", "--no-build", realCell).Is("hit").Ref
}

func TestRealVision(t *testing.T) {
	p := newRealProject(t, "", "pytorch-cpu=2.6.0")
	p.withoutWheel("torch")
	p.useDebianSource("--tar-only pytorch-vision", "pytorch/vision", "tar xf ./*.orig.tar.* && cd vision-*")
	p.Imgkey("lock").OK()
	p.Commit(nil)

	p.compareVisionEdits()
	p.build("build and publish the image", realCell)
	equal(t, "what a container prints", p.inside(p.hit(), `python - <<'PY'
import PIL.Image, torch, torchvision
print(torch.__version__, torchvision.__version__)
for name in "red.jpg", "red.png":
    PIL.Image.new("RGB", (8, 4), "red").save(name)
    image = torchvision.io.decode_image(name)
    print(name, list(image.shape), (image[:, 0, 0] > 250).tolist())
boxes = torch.tensor([[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]).float()
print(torchvision.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5).tolist())
PY`), lines("2.6.0 "+p.version(), "red.jpg [3, 4, 8] [True, False, False]", "red.png [3, 4, 8] [True, False, False]", "[1, 2]"))
}

// compareVisionEdits builds the wheel, and then again after an edit of one C++ file: on the builder that was kept,
// and on an empty one.
func (p realProject) compareVisionEdits() {
	const wheel = "vision-wheel:nightly-cpu"
	edit := func(n int) {
		p.source.Sh(fmt.Sprintf("echo 'int imgkey_edit_%d;' >>torchvision/csrc/ops/cpu/nms_kernel.cpp", n))
		p.source.Commit(nil)
		p.Imgkey("lock", "--update", "nightly_vision").OK()
		p.Commit(nil)
	}
	kept := p.onEmptyRunner()
	first, _ := kept.build("compile torchvision and publish its wheel", wheel)
	edit(1)
	onKept, _ := kept.build("the same after an edit, on that builder", wheel)
	edit(2)
	onEmpty, log := p.onEmptyRunner().build("the same after an edit, on an empty runner", wheel)
	pull := p.timePullOfSteps(wheel)

	p.t.Log(wantCcacheHits(p.t, log))
	p.t.Logf("the empty runner took %.3f of the first build's time", onEmpty.Seconds()/first.Seconds())
	p.t.Logf("it took %.3f of the kept builder's time plus the %.0f s of the toolchain's pull",
		onEmpty.Seconds()/(onKept+pull).Seconds(), pull.Seconds())
}

// timePullOfSteps times how long an empty builder takes to pull and unpack the toolchain of a wheel's build cache.
func (p realProject) timePullOfSteps(image string) time.Duration {
	published := p.withoutEngine().Imgkey("resolve", "--json", "--no-build", image).Is("hit")
	repo := cache.ParseRef(published.Ref).Repo
	index := cache.Tag{Kind: cache.CacheTag, ID: strings.TrimPrefix(published.Digest, "sha256:")}
	var steps string
	for _, digest := range strings.Fields(p.Sh(fmt.Sprintf("crane manifest %s:%s | jq -r '.manifests[].digest'", repo, index))) {
		if p.Sh("crane manifest "+repo+"@"+digest+` | jq -r '.annotations."imgkey.cache.stage"'`) == "build-vision" {
			steps = digest
		}
	}
	if steps == "" {
		p.t.Fatal("the build cache lacks the stage build-vision")
	}

	runner := p.onEmptyRunner().In(p.t.TempDir())
	runner.Write(testbed.Files{"Dockerfile": "FROM " + repo + "@" + steps + "\nRUN true\n"})
	start := time.Now()
	runner.Docker("buildx", "build", "--output=type=cacheonly", ".")
	return time.Since(start)
}

// version is what the recipe calls the source's head.
func (p realProject) version() string {
	return strings.TrimSpace(testbed.Read(p.t, p.source.Dir, "version.txt")) + "+" + head(p.source)
}

const trainOneStep = `python - <<'PY'
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loss = lambda: (model(torch.ones(8, 4)) - 5).square().mean()
before = loss()
before.backward()
optimizer.step()
print(torch.__version__, "learned:", bool(loss() < before))
print(torch.__config__.show().splitlines()[0])
PY`

func TestRealTorch(t *testing.T) {
	// What pip would fetch for torch 2.6, and the pybind11 of its time.
	// The registry's folder outlives the test, so a run that was stopped goes on from the ccache that it had saved.
	p := newRealProject(t, torchLibraries, "pybind11=2.13 filelock fsspec jinja2 networkx sympy=1.13.1 typing_extensions",
		"REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY="+filepath.Join(testbed.Tools(t), "real-registry"))
	p.withoutWheel("vision")
	p.edit("imgkey.yaml", `TORCH_BUILD_ENV: ""`, "TORCH_BUILD_ENV: "+leastTorch)
	p.useDebianSource("pytorch", "pytorch/pytorch", "dpkg-source -x ./*.dsc source && cd source && /scripts/prepare-torch")
	// Debian leaves out the file that pins Triton, which the CPU edition does not build.
	p.edit("imgkey.yaml", "ref-from: {source: nightly_torch, files: *triton-pins}", "ref: main")
	p.Imgkey("lock").OK()
	p.Commit(nil)

	const wheel = "torch-wheel:nightly-cpu"
	first, _ := p.build("compile PyTorch and publish its wheel", wheel)
	p.build("build and publish the image", realCell)
	equal(t, "what a container prints", p.inside(p.hit(), trainOneStep), lines(p.version()+" learned: True", "PyTorch built with:"))

	edited := fmt.Sprintf("Edited at %d:", time.Now().Unix())
	p.source.Output("sed", "-i", "s/PyTorch built with:/"+edited+"/", "aten/src/ATen/Version.cpp")
	p.source.Commit(nil)
	p.Imgkey("lock", "--update", "nightly_torch").OK()
	p.Commit(nil)
	equal(t, "misses after a one-line edit", p.missing(realCell), []string{realCell, wheel})
	second, log := p.onEmptyRunner().build("compile it after a one-line edit, on an empty runner", wheel)
	t.Log(wantCcacheHits(t, log))
	t.Logf("the second compile took %.3f of the first's time, which counts only if the first had an empty ccache", second.Seconds()/first.Seconds())
	p.build("build and publish the image again", realCell)
	equal(t, "what a container prints after the edit", p.inside(p.hit(), trainOneStep), lines(p.version()+" learned: True", edited))
}
