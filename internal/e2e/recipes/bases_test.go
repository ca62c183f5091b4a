//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	caBundle        = "/etc/ssl/certs/ca-certificates.crt"
	micromambaImage = "mambaorg/micromamba:2.3.2" // as the recipes name it
)

// everydayBases are built together, because they share most of their steps.
var everydayBases = []string{"runtime", "devel", "cuda"}

var buildingBases sync.Mutex

// pushBase puts a stage of testdata/bases/Dockerfile in the registry, and returns its reference.
func pushBase(t *testing.T, registry *testbed.Registry, stage string) string {
	t.Helper()
	ref := registry.Host + "/bases:" + stage
	testbed.NewMachine(t).Output("crane", "push", baseLayout(t, stage), ref)
	return ref
}

// baseLayout returns a stage as an OCI layout, which is kept between runs until its inputs change.
func baseLayout(t *testing.T, stage string) string {
	t.Helper()
	buildingBases.Lock()
	defer buildingBases.Unlock()

	root := filepath.Join(testbed.Tools(t), "recipe-bases")
	dir := filepath.Join(root, baseInputsDigest(t))
	if !exists(dir) {
		testbed.Check(t, os.RemoveAll(root))
		testbed.Check(t, os.MkdirAll(dir, 0o755))
	}
	if !exists(filepath.Join(dir, stage)) {
		stages := []string{stage}
		if slices.Contains(everydayBases, stage) {
			stages = everydayBases
		}
		buildBases(t, dir, stages)
	}
	return filepath.Join(dir, stage)
}

func baseInputsDigest(t *testing.T) string {
	t.Helper()
	inputs := []string{caBundle}
	for _, pattern := range []string{"testdata/bases/*", commonDir() + "/install/*", commonDir() + "/conda-*.txt"} {
		inputs = append(inputs, testbed.Must(filepath.Glob(pattern))...)
	}
	hash := sha256.New()
	for _, input := range inputs {
		hash.Write([]byte(testbed.Read(t, input)))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func buildBases(t *testing.T, dir string, stages []string) {
	t.Helper()
	m := testbed.NewMachine(t)
	m.StartBuildKit()
	testbed.Check(t, os.CopyFS(m.Dir, os.DirFS("testdata/bases")))
	m.Output("cp", caBundle, "ca.crt")
	m.Output("cp", testbed.Must(exec.LookPath("micromamba")), "micromamba")
	m.Output("mmdebstrap", "--quiet", "--variant=minbase", "--include=ca-certificates", "bookworm", "debian.tar")

	for _, stage := range stages {
		layout := filepath.Join(dir, stage)
		m.Output("rm", "-rf", layout, layout+".part")
		m.Docker("buildx", "build", ".", "--target", stage, "--build-context", "recipe="+commonDir(), "--provenance=false",
			"--output", "type=oci,tar=false,compression=zstd,compression-level=1,dest="+layout+".part")
		testbed.Check(t, os.Rename(layout+".part", layout))
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func recipesDir() string { return filepath.Join(testbed.Root(), "build", "recipes") }

// commonDir holds the scripts that the torch and xla recipes share.
func commonDir() string { return filepath.Join(recipesDir(), "common", ".ci", "docker") }
