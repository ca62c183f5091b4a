//go:build bench

package bench_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/internal/testbed"
)

const caBundle = "/etc/ssl/certs/ca-certificates.crt"

var firstRequirements = []string{"pytest", "pyyaml"}

// project is the checkout that builds testdata/Dockerfile, on the machine that builds it.
type project struct {
	*testbed.Machine
	b            *testing.B
	registry     *testbed.Registry
	args         []string // NAME=VALUE
	requirements []string
}

func newProject(b *testing.B) *project {
	b.Helper()
	p := &project{Machine: testbed.NewMachine(b), b: b, registry: testbed.StartRegistry(b), requirements: firstRequirements}
	base := p.registry.Host + "/base:1"
	p.args = []string{"BASE=" + base, "CUDA_PACKAGES=cuda-version=12.9 cuda-cudart cudnn=9.10", "COMPILERS=g++-11 clang-14", "TORCH=pytorch-cpu"}
	if os.Getenv("IMGKEY_BENCH_SMALL") != "" { // for tuning
		p.args = []string{"BASE=" + base, "CUDA_PACKAGES=zlib", "COMPILERS=make", "TORCH=numpy"}
	}
	p.Output("mmdebstrap", "--quiet", "--variant=minbase", "--include=ca-certificates",
		"--customize-hook=upload "+testbed.Must(exec.LookPath("micromamba"))+" /usr/bin/micromamba",
		`--customize-hook=chmod +x "$1/usr/bin/micromamba"`, "bookworm", p.Home+"/base.tar")
	p.Output("crane", "append", "-f", p.Home+"/base.tar", "-t", base)
	p.Output("crane", "mutate", "--set-platform", "linux/amd64", "--env", "PATH=/usr/sbin:/usr/bin", base)
	p.Write(testbed.Files{".ci/docker/Dockerfile": testbed.Read(b, "testdata/Dockerfile")})
	p.configure("as-built")
	return p
}

// configure writes the requirements and the config. Its `layers` and the further settings are outside the key.
func (p *project) configure(layers string, further ...string) {
	settings := append([]string{"layers: " + layers, "network: host", "secrets: ['id=ca,src=" + caBundle + "']"}, further...)
	config := "images:\n  ci:\n    " + strings.Join(settings, "\n    ") + "\n    args:\n"
	for _, arg := range p.args {
		config += "      " + strings.Replace(arg, "=", ": ", 1) + "\n"
	}
	p.Write(testbed.Files{"imgkey.yaml": config, ".ci/docker/requirements.txt": strings.Join(p.requirements, "\n")})
}

// at returns the flag for one part of the registry. Each contender has its own, and so uploads all its blobs.
func (p *project) at(part string) string { return "--registry=" + p.registry.Host + "/" + part }

// buildx builds the project with no imgkey.
func (p *project) buildx(flags ...string) {
	for _, arg := range p.args {
		flags = append(flags, "--build-arg", arg)
	}
	p.Docker(slices.Concat([]string{"buildx", "build", ".ci/docker", "--platform=linux/amd64", "--network=host", "--provenance=false", "--secret=id=ca,src=" + caBundle}, flags)...)
}

// runner returns a machine with the checkout, an empty cache and an empty engine.
func (p *project) runner() (*testbed.Machine, *testbed.Engine) {
	engine := testbed.StartEngine(p.b, testbed.Docker26)
	return testbed.NewMachine(p.b).With(engine).In(p.Dir), engine
}

func (p *project) layers(ref string) []v1.Descriptor {
	var manifest v1.Manifest
	testbed.Check(p.b, json.Unmarshal([]byte(p.Output("crane", "manifest", ref)), &manifest))
	return manifest.Layers
}

// megabytes returns the size of the layers of ref that are not among those of have.
func (p *project) megabytes(ref string, have ...v1.Descriptor) (size float64) {
	for _, layer := range p.layers(ref) {
		if !slices.ContainsFunc(have, func(old v1.Descriptor) bool { return old.Digest == layer.Digest }) {
			size += float64(layer.Size) / 1e6
		}
	}
	return size
}
