//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// inToolchain runs a script on stand-ins, with the recipes' compile scripts on the path. Their torch's header is
// installed as a built torch's would be.
func (p *project) inToolchain(image, torch, script string, sources ...string) testbed.Result {
	p.t.Helper()
	dir := p.t.TempDir()
	for _, source := range sources {
		copyStandIn(p.t, source, dir)
	}
	site := p.t.TempDir()
	testbed.Write(p.t, site, testbed.Files{
		"torch/__init__.py":         "__version__ = '" + strings.TrimSpace(testbed.Read(p.t, "testdata", torch, "version.txt")) + "'\n",
		"torch/include/ATen/ATen.h": testbed.Read(p.t, "testdata", torch, "aten/src/ATen/ATen.h"),
	})
	return p.Run("docker", "run", "--rm", "--network", "none", "--volume", dir+":/src", "--workdir", "/src",
		"--volume", commonDir()+"/compile:/compile:ro", "--volume", filepath.Join(recipesDir(), "torch/.ci/docker")+":/torch:ro",
		"--volume", site+":/site", "--env", "PYTHONPATH=/site", image, "bash", "-c", "PATH=/compile:/opt/conda/bin:$PATH; "+script)
}

func TestToolchainIsCheckedAgainstTheSource(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	image := p.base("devel")
	today := []string{"torch", "torch-2.8", "torch-2.14"}
	for _, c := range []struct {
		sources     []string
		setUp, says string
	}{
		{today, "sed -i s/12.6/13.0/ cmake/public/cuda.cmake; export USE_CUDA=1", "needs CUDA 13.0 or later, and the build has 12.6. Change the base image"},
		{today, "sed -i s/30/18/ /usr/local/cuda/include/nccl.h; export USE_SYSTEM_NCCL=1", "needs NCCL 2.23 or later, and the build has 2.18"},
		{today, "rm /usr/local/cuda/include/nccl.h; export USE_SYSTEM_NCCL=1", "needs NCCL 2.23 or later, and the build has none"},
		{today, "sed -i s/3.10/3.11/ pyproject.toml", "needs Python >=3.11, and the build has 3.10"},
		{today, "sed -i s/9.3/12.1/ CMakeLists.txt", "needs GCC 12.1 or later, and the build has 11."},
		{[]string{"torch"}, "sed -i 's/3, 8, 0/3, 12, 0/' setup.py", "needs Python >=3.12"},
		{[]string{"torch"}, "sed -i s/3.11+/3.10+/ torch/_dynamo/eval_frame.py", "torch.compile needs a Python below 3.10"},
		{[]string{"triton", "triton-3"}, "sed -i s/22.04/24.04/ .github/workflows/*", "needs glibc 2.38 or later, and the build has 2.36"},
		{[]string{"flash-attention"}, "true", "compiles as C++17, and this torch's headers need C++20"},
		{[]string{"deepspeed"}, "true", "compiles as C++17, and this torch's headers need C++20"},
		{[]string{"xla"}, "true", "compiles as C++17, and this torch's headers need C++20"},
	} {
		result := p.inToolchain(image, "torch-2.14", c.setUp+"; build-wheel", c.sources...).Exits(1, c.says)
		if strings.Contains(result.Stdout, "build-wheel:") {
			t.Errorf("after %q the build began", c.setUp)
		}
	}
}

func TestAIOIsOffWhereItWouldCompileAsCxx14(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	image := p.base("devel")
	const script = `printf '#!/bin/sh\necho $DS_BUILD_AIO' >/tmp/build-wheel; chmod +x /tmp/build-wheel; PATH=/tmp:$PATH CPU_LEVEL=x86-64 /torch/build-deepspeed`
	equal(t, "0.10.1 with torch 2.0", p.inToolchain(image, "torch", script, "deepspeed").OK().Stdout, "1")
	equal(t, "0.10.1 with torch 2.8", p.inToolchain(image, "torch-2.8", script, "deepspeed").OK().Stdout, "0")
	equal(t, "0.19.5 with torch 2.8", p.inToolchain(image, "torch-2.8", script, "deepspeed", "deepspeed-0.19").OK().Stdout, "1")
}
