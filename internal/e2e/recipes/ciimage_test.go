//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// compilers are Debian 12's, which has no clang 12.
var compilers = []struct{ name, version, says string }{
	{"clang", "14", "clang 14"},
	{"gcc", "11", "gcc 11"},
}

// ciJob prints the user, Python's version, and then from C++: the compiler, CUDA's version and cuDNN's.
const ciJob = `
id -un
python -c 'import alpha, beta, sys; print(*sys.version_info[:2], sep=".")'
cat >job.cpp <<'CPP'
#include <iostream>
extern "C" int cudaRuntimeGetVersion(int *);
extern "C" size_t cudnnGetVersion();
int main() {
#ifdef __clang__
  std::cout << "clang " << __clang_major__ << "\n";
#else
  std::cout << "gcc " << __GNUC__ << "\n";
#endif
  int cuda = 0;
  cudaRuntimeGetVersion(&cuda);
  std::cout << "cuda " << cuda << "\ncudnn " << cudnnGetVersion() / 100 << "\n";
}
CPP
$CXX job.cpp /usr/local/cuda/lib/libcudart.so.12 /usr/local/cuda/lib/libcudnn.so.9 -o job
./job`

func newCIProject(t *testing.T, base string) *project {
	t.Helper()
	p := newProject(t)
	p.Write(testbed.Files{"requirements.txt": "alpha==1.0\n", "dev-requirements.txt": "beta\n", "README.md": "Hello\n"})
	p.Imgkey("init", "--recipe", "ci-image").OK()
	p.edit("imgkey.yaml", "nvidia/cuda:12.1.0-cudnn8-runtime-ubuntu20.04", p.base(base))
	p.edit("imgkey.yaml", micromambaImage, p.base("micromamba"))
	p.Commit(nil)
	return p
}

func compilerFlags(name, version string) []string {
	return []string{"--build-arg", "COMPILER=" + name, "--build-arg", "COMPILER_VERSION=" + version}
}

func (p *project) runCIJob(ref, compiler string) {
	p.t.Helper()
	equal(p.t, "the job's output", p.inside(ref, ciJob), lines("ci-user", "3.11", compiler, "cuda 12010", "cudnn 910"))
}

func TestCIImage(t *testing.T) {
	t.Parallel()
	p := newCIProject(t, "cuda")
	var flags []string
	for _, compiler := range compilers {
		flags = compilerFlags(compiler.name, compiler.version)
		p.runCIJob(p.resolve(flags...).Is("built").Ref, compiler.says)
	}

	p.Commit(testbed.Files{"README.md": "Goodbye\n"})
	p.withoutEngine().Imgkey(append([]string{"resolve", "--json"}, flags...)...).Is("hit")

	p.Commit(testbed.Files{"requirements.txt": "alpha==1.0\ngamma\n"})
	ref := p.resolve(flags...).Is("built").Ref
	equal(t, "the new requirement", p.inside(ref, "python -c 'import gamma; print(gamma.__name__)'"), "gamma")

	p.resolve(compilerFlags("icc", "1")...).Exits(1, "it must be clang or gcc")
}

func TestCIImageWithRequirementsLinkedFromTheRoot(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	m.Imgkey("init", "--recipe", "ci-image").OK()
	atTheRoot := m.Output("imgkey", "key")

	m.Sh("mv requirements.txt dev-requirements.txt .ci/docker/ && ln -s .ci/docker/*requirements.txt .")
	equal(t, "the key after the move", m.Output("imgkey", "key"), atTheRoot)

	m.Write(testbed.Files{".ci/docker/requirements.txt": "gamma\n"})
	if m.Output("imgkey", "key") == atTheRoot {
		t.Error("an edit behind the link left the key as it was")
	}
}
