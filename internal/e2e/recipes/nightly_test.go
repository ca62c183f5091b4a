//go:build testbed

package recipes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

var nightlyTags = map[string]string{
	"nightly-torch:base-cuda12.1.1":                   "%s-base-%s-cuda12.1.1" + nightlyVersions,
	"nightly-torch:nccl-cuda12.1.1":                   "%s-nccl-%s-cuda12.1.1-nccl2.18.3-1" + nightlyVersions,
	"nightly-torch-extras:base-cuda12.1.1-flash1.0.9": "%s-base-%s-cuda12.1.1" + nightlyVersions + "-flash1.0.9",
	"nightly-torch-extras:nccl-cuda12.1.1-flash1.0.9": "%s-nccl-%s-cuda12.1.1-nccl2.18.3-1" + nightlyVersions + "-flash1.0.9",
}

const nightlyVersions = "-torch2.1.0a0-vision0.16.0a0-audio2.1.0a0"

func TestTorchNightly(t *testing.T) {
	t.Parallel()
	p := newTorchProject(t)
	// TestTorchRelease builds the other version.
	p.edit("imgkey.yaml", "[2.0.2, 1.0.9]", "[1.0.9]")
	p.Commit(nil)
	// Each night builds on what the ones before it left.
	p.firstNight()
	p.quietNight()
	p.audioNight()
	p.oneFileNight()
	p.torch210Night()
	equal(t, "commits on the branch", p.Git("rev-list", "--count", "origin/nightly"), "5")
	first := p.withoutEngine().Imgkey("resolve", "--json", "--no-build", "--no-push", "--at", "origin/nightly~4", "nightly-torch")
	equal(t, "the first night's images, found again", len(withStatus(first.Images(), "hit")), 2)
}

func (p torchProject) firstNight() {
	p.startNight()
	images := p.resolve("--jobs", "2", "nightly-torch", "nightly-torch-extras").Images()
	equal(p.t, "cells built", len(withStatus(images, "built")), len(nightlyTags))
	p.wantTags(images, nightlyTags)

	// flash-attn's stand-in asks for torch>=2.0.0, so pip has checked that too.
	extras := refOf(p.t, images, "nightly-torch-extras:nccl-cuda12.1.1-flash1.0.9")
	equal(p.t, "the nightly", p.inside(extras, describeTorch), lines(
		"torch 2.1.0a0+"+head(p.upstream.torch),
		"torchvision 0.16.0a0+"+head(p.upstream.vision),
		"torchaudio 2.1.0a0+"+head(p.upstream.audio),
		"triton 3.0.0", "deepspeed 0.10.1", "flash_attn 1.0.9", "extensions 42 3 3", "nccl 3",
		"deepspeed/fused_adam_op.so"))
	equal(p.t, "GPU code, compiler and linker", p.inside(extras, `
		cd /opt/conda/lib/python3.11/site-packages
		for library in torch/lib/libtorch.so torchvision/_C.so torchaudio/libtorchaudio.so; do
			cuobjdump --list-elf $library | grep -o 'sm_[0-9]*' | sort -u | xargs
		done
		cuobjdump --list-ptx torch/lib/libtorch.so | grep -o 'sm_[0-9]*.ptx'
		readelf -p .comment torch/lib/libtorch.so | grep -oE 'LLD [0-9]+|Debian 11' | sort -u`),
		lines("sm_80 sm_90", "sm_80 sm_90", "sm_80 sm_90", "sm_90.ptx", "Debian 11", "LLD 17"))
	equal(p.t, "what the build left behind", p.inside(extras,
		`find / -xdev \( -path /ccache -o -path /src -o -path /wheels -o -path '/root/.c*' -o -path /opt/conda/pkgs \
			-o -name 'torch*.whl' -o -name answer.cpp -o -name ccache \) -print`), "")
}

func (p torchProject) quietNight() {
	p.startNight()
	equal(p.t, "misses with no new commit", p.missing("nightly-torch", "nightly-torch-extras"), nil)
	// The test cannot wait a day, so it moves the hour that the update has just set.
	p.edit("imgkey.lock", lockHour.FindStringSubmatch(testbed.Read(p.t, p.Dir, "imgkey.lock"))[1], "2099.01.02.05")
	images := p.withoutEngine().Imgkey("resolve", "--json", "--no-build", "nightly-torch", "nightly-torch-extras").Images()
	p.wantTags(images, nightlyTags)
}

func (p torchProject) audioNight() {
	p.upstream.audio.Commit(testbed.Files{"README.md": "New\n"})
	p.startNight()
	const cell = "nightly-torch:base-cuda12.1.1"
	equal(p.t, "misses after a commit in audio", p.missing("nightly-torch-extras:base-cuda12.1.1-flash1.0.9"),
		[]string{"audio-wheel:nightly-base-cuda12.1.1", "nightly-torch-extras:base-cuda12.1.1-flash1.0.9", cell})

	fresh := &project{Machine: p.In(p.Dir), t: p.t, registry: p.registry}
	fresh.Setenv("IMGKEY_CACHE_DIR", p.t.TempDir())
	fresh.Setenv("CCACHE_REMOTE_STORAGE", startCcacheServer(p.t))
	fresh.StartBuildKit()
	result := fresh.resolve(cell).Exits(0, "[build-audio ", "ccache: 0 hits, 1 misses")
	if strings.Contains(result.Stderr, "[build-torch ") {
		p.t.Errorf("torch was compiled again:\n%s", result.Stderr)
	}
	equal(p.t, "audio's version", p.inside(result.Is("built").Ref, "pip list --format freeze | grep torchaudio"),
		"torchaudio==2.1.0a0+"+head(p.upstream.audio))

	// A builder that has lost its ccache gets it back from the server.
	fresh.Docker("buildx", "prune", "--force", "--filter", "type=exec.cachemount")
	p.upstream.audio.Commit(testbed.Files{"README.md": "Newer\n"})
	fresh.Imgkey("lock", "--update", "nightly_audio").OK()
	fresh.resolve("audio-wheel:nightly-base-cuda12.1.1").Exits(0, "ccache: 1 hits, 0 misses")
}

func (p torchProject) oneFileNight() {
	// No earlier run on this engine has compiled this.
	p.upstream.torch.Commit(testbed.Files{
		"aten/src/ATen/answer.cpp": fmt.Sprintf("extern \"C\" int at_answer() { return %d; }\n", time.Now().Unix()%1e9),
	})
	p.startNight()
	// The hits are three C++ files, the CUDA file, and CMake's probe of each compiler.
	p.resolve("torch-wheel:nightly-base-cuda12.1.1").Exits(0, "ccache: 6 hits, 1 misses")
}

// torch210Night has a torch with no setup.py, whose version only looks like 2.1.
func (p torchProject) torch210Night() {
	p.upstream.torch.Git("rm", "-q", "setup.py", "version.txt")
	copyStandIn(p.t, "torch-scikit-build", p.upstream.torch.Dir)
	p.upstream.torch.Commit(nil)
	p.startNight()
	const deepspeed = "deepspeed-wheel:nightly-base-cuda12.1.1"
	p.resolve(deepspeed).Is("built")
	files, _ := p.exported("torch-wheel:nightly-base-cuda12.1.1")
	equal(p.t, "torch's wheel", files, []string{"torch-2.10.0a0+" + head(p.upstream.torch) + "-cp311-cp311-linux_x86_64.whl"})
	files, dir := p.exported(deepspeed)
	if !strings.Contains(testbed.Read(p.t, dir, files[0]), "deepspeed/async_io_op.so") {
		p.t.Error("DeepSpeed for torch 2.10 has no AIO")
	}
}
