//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	nightlyCell   = "nightly-torch:nccl-cuda12.6"
	nightlyExtras = "nightly-torch-extras:nccl-cuda12.6-flash2.8.3"
	nightlyTag    = "%s-nccl-%s-cuda12.6-nccl2.30.4-1-torch2.14.0a0-vision0.29.0a0-audio2.11.0a0"
)

var nightlyTags = map[string]string{nightlyCell: nightlyTag, nightlyExtras: nightlyTag + "-flash2.8.3"}

func TestTorchNightly(t *testing.T) {
	t.Parallel()
	p := newTorchProject(t)
	// Each night builds on what the ones before it left.
	p.firstNight()
	p.quietNight()
	p.audioNight()
	p.oneFileNight()
	p.Git("fetch", "-q", "origin")
	equal(t, "commits on the branch", p.Git("rev-list", "--count", "origin/nightly"), "4")
	first := p.withoutEngine().Imgkey("resolve", "--json", "--no-build", "--no-push", "--at", "origin/nightly~3", nightlyCell)
	equal(t, "the first night's image, found again", withStatus(first.Images(), "hit"), []string{nightlyCell})
}

func (p torchProject) firstNight() {
	p.startNight()
	images := p.resolve("--jobs", "2", nightlyCell, nightlyExtras).Images()
	equal(p.t, "cells built", len(withStatus(images, "built")), len(nightlyTags))
	p.wantTags(images, nightlyTags)

	// flash-attn's stand-in asks for torch>=2.0.0, so pip has checked that too.
	extras := refOf(p.t, images, nightlyExtras)
	equal(p.t, "the nightly", p.inside(extras, describeTorch), lines(
		"torch 2.14.0a0+"+head(p.upstream.torch),
		"torchvision 0.29.0a0+"+head(p.upstream.vision),
		"torchaudio 2.11.0a0+"+head(p.upstream.audio),
		"triton 3.0.0", "deepspeed 0.19.5", "flash_attn 2.8.3", "extensions 42 3 3", "nccl 3",
		"deepspeed/async_io_op.so deepspeed/cpu_adam_op.so"))
	equal(p.t, "GPU code, compiler and linker", p.inside(extras, `
		cd /opt/conda/lib/python3.10/site-packages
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
	equal(p.t, "misses with no new commit", p.missing(nightlyCell, nightlyExtras), nil)
	// The test cannot wait a day, so it moves the hour that the update has just set.
	p.edit("imgkey.lock", lockHour.FindStringSubmatch(testbed.Read(p.t, p.Dir, "imgkey.lock"))[1], "2099.01.02.05")
	runner := p.withoutEngine()
	runner.Setenv("CI", "true")
	images := runner.Imgkey("resolve", "--json", "--no-build", nightlyCell, nightlyExtras).Images()
	p.wantTags(images, nightlyTags)
}

func (p torchProject) audioNight() {
	p.upstream.audio.Commit(testbed.Files{"README.md": "New\n"})
	p.startNight()
	equal(p.t, "misses after a commit in audio", p.missing(nightlyExtras),
		[]string{"audio-wheel:nightly-nccl-cuda12.6", nightlyExtras, nightlyCell})

	result := p.onEmptyRunner().resolve(nightlyCell).Exits(0, "[build-audio ", "ccache: 2 hits, 0 misses", "the previous image")
	if strings.Contains(result.Stderr, "[build-torch ") {
		p.t.Errorf("torch was compiled again:\n%s", result.Stderr)
	}
	equal(p.t, "audio's version", p.inside(result.Is("built").Ref, "pip list --format freeze | grep torchaudio"),
		"torchaudio==2.11.0a0+"+head(p.upstream.audio))
}

func (p torchProject) oneFileNight() {
	// No earlier run on this engine has compiled this.
	p.upstream.torch.Commit(testbed.Files{
		"aten/src/ATen/answer.cpp": fmt.Sprintf("extern \"C\" int at_answer() { return %d; }\n", time.Now().Unix()%1e9),
	})
	p.startNight()
	// The hits are three C++ files, the CUDA file, and four of CMake's probes of the compilers.
	p.resolve("torch-wheel:nightly-nccl-cuda12.6").Exits(0, "add.cpp.o", "fill.cu.o", "ccache: 8 hits, 1 misses")
}
