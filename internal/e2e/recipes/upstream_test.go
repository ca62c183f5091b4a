//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"os/exec"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// upstream is the stand-in repositories. Each has a release tag, and a later commit on main.
type upstream struct {
	torch, vision, audio, triton *testbed.Machine
}

// newUpstream makes the repositories, and has the project's git fetch them in place of the real ones.
func newUpstream(p *project) upstream {
	p.t.Helper()
	// Any other https URL leads to a folder that does not exist.
	p.Git("config", "--global", "url.file:///no-such-host/.insteadOf", "https://")
	standIn := func(name, path string) *testbed.Machine {
		repo := p.In(p.t.TempDir())
		copyStandIn(p.t, name, repo.Dir)
		repo.Commit(nil)
		repo.Git("config", "uploadpack.allowFilter", "true")
		p.Git("config", "--global", "url.file://"+repo.Dir+".insteadOf", "https://github.com/"+path)
		return repo
	}
	u := upstream{
		torch:  standIn("torch", "pytorch/pytorch"),
		vision: standIn("vision", "pytorch/vision"),
		audio:  standIn("audio", "pytorch/audio"),
		triton: standIn("triton", "triton-lang/triton"),
	}
	release(u.vision, "0.15.2", testbed.Files{"version.txt": "0.15.2a0\n"})
	vision := u.vision.Commit(testbed.Files{"version.txt": "0.29.0a0\n"})
	release(u.audio, "2.0.2", testbed.Files{"version.txt": "2.0.2a0\n"})
	u.audio.Commit(testbed.Files{"version.txt": "2.11.0a0\n"})

	oldTriton := u.triton.Git("rev-parse", "HEAD")
	u.triton.Git("rm", "-q", "python/setup.py")
	copyStandIn(p.t, "triton-3", u.triton.Dir)
	newTriton := u.triton.Commit(nil)
	u.triton.Commit(testbed.Files{"setup.py": "raise SystemExit('torch does not pin this commit')\n"})

	standIn("gloo", "pytorch/gloo")
	u.torch.Git("submodule", "add", "-q", "https://github.com/pytorch/gloo", "third_party/gloo")
	release(u.torch, "2.0.1", testbed.Files{".github/ci_commit_pins/triton.txt": oldTriton + "\n"})
	u.torch.Git("rm", "-q", ".github/ci_commit_pins/triton.txt")
	copyStandIn(p.t, "torch-2.8", u.torch.Dir)
	u.torch.Commit(testbed.Files{
		".ci/docker/ci_commit_pins/triton.txt": newTriton + "\n",
		".github/ci_commit_pins/vision.txt":    vision + "\n",
	})
	u.torch.Git("branch", "release/2.8")
	copyStandIn(p.t, "torch-2.14", u.torch.Dir)
	u.torch.Commit(nil)

	deepspeed := standIn("deepspeed", "deepspeedai/DeepSpeed")
	release(deepspeed, "0.10.1", nil)
	copyStandIn(p.t, "deepspeed-0.19", deepspeed.Dir)
	release(deepspeed, "0.19.5", nil)
	flash := standIn("flash-attention", "Dao-AILab/flash-attention")
	for _, version := range []string{"1.0.9", "2.0.2", "2.8.3"} {
		release(flash, version, testbed.Files{"flash_attn/__init__.py": "__version__ = '" + version + "'\n"})
	}
	return u
}

// copyStandIn lays a folder of testdata over dir.
func copyStandIn(t *testing.T, name, dir string) {
	t.Helper()
	testbed.Check(t, exec.CommandContext(t.Context(), "cp", "-R", "testdata/"+name+"/.", dir).Run())
}

func release(repo *testbed.Machine, version string, files testbed.Files) {
	repo.Commit(files)
	repo.Git("tag", "v"+version)
}

// head is the local part of a version: 7 hex of the repository's commit.
func head(repo *testbed.Machine) string { return repo.Git("rev-parse", "HEAD")[:7] }
