//go:build testbed && demo

package recipes_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// TestDemo takes the ci-image recipe through its life on a base with the whole of cuDNN and cuBLAS.
func TestDemo(t *testing.T) {
	last := time.Now()
	step := func(what string) {
		t.Logf("%-58s %8.2f s", what, time.Since(last).Seconds())
		last = time.Now()
	}

	p := newCIProject(t, "cuda-full")
	step("make the base with the CUDA runtime and cuDNN, and push it")
	for _, compiler := range compilers {
		flags := compilerFlags(compiler.name, compiler.version)
		built := p.resolve(flags...).Is("built")
		step(compiler.name + ": miss, build, publish")

		hit := p.withoutEngine().Imgkey(append([]string{"resolve", "--json"}, flags...)...).Is("hit")
		step(compiler.name + ": hit, with an empty cache and no engine")
		equal(t, "the digest of the hit", hit.Digest, built.Digest)

		runner := &project{Machine: testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)), t: t}
		last = time.Now()
		runner.Docker("pull", "--quiet", hit.Ref)
		step(compiler.name + ": docker pull into an empty engine")
		runner.runCIJob(hit.Ref, compiler.says)
		step(compiler.name + ": compile C++ and import the requirements")

		var unpacked float64
		testbed.Check(t, json.Unmarshal([]byte(runner.Docker("image", "inspect", "--format", "{{.Size}}", hit.Ref)), &unpacked))
		t.Logf("%s: %.2f GB unpacked, %.2f GB in the registry", hit.Ref, unpacked/1e9, p.compressedSize(hit.Ref)/1e9)
		last = time.Now()
	}
}

func (p *project) compressedSize(ref string) (size float64) {
	p.t.Helper()
	var manifest struct{ Layers []struct{ Size float64 } }
	testbed.Check(p.t, json.Unmarshal([]byte(p.Output("crane", "manifest", ref)), &manifest))
	for _, layer := range manifest.Layers {
		size += layer.Size
	}
	return size
}
