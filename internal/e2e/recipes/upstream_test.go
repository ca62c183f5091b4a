//go:build testbed

package recipes_test

import (
	"os"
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
	vision := u.vision.Commit(testbed.Files{"version.txt": "0.16.0a0\n"})
	release(u.audio, "2.0.2", testbed.Files{"version.txt": "2.0.2a0\n"})
	u.audio.Commit(testbed.Files{"version.txt": "2.1.0a0\n"})

	oldTriton := u.triton.Git("rev-parse", "HEAD")
	u.triton.Sh("git mv python/setup.py . && sed -i s/2.1.0/3.0.0/ setup.py")
	newTriton := u.triton.Commit(nil)
	u.triton.Commit(testbed.Files{"setup.py": "raise SystemExit('torch does not pin this commit')\n"})

	standIn("gloo", "pytorch/gloo")
	u.torch.Git("submodule", "add", "-q", "https://github.com/pytorch/gloo", "third_party/gloo")
	release(u.torch, "2.0.1", testbed.Files{"version.txt": "2.0.0a0\n", ".github/ci_commit_pins/triton.txt": oldTriton + "\n"})
	u.torch.Git("rm", "-q", ".github/ci_commit_pins/triton.txt")
	u.torch.Commit(testbed.Files{
		"version.txt":                          "2.1.0a0\n",
		".ci/docker/ci_commit_pins/triton.txt": newTriton + "\n",
		".github/ci_commit_pins/vision.txt":    vision + "\n",
	})

	release(standIn("deepspeed", "deepspeedai/DeepSpeed"), "0.10.1", nil)
	flash := standIn("flash-attention", "Dao-AILab/flash-attention")
	for _, version := range []string{"1.0.9", "2.0.2"} {
		release(flash, version, testbed.Files{"flash_attn/__init__.py": "__version__ = '" + version + "'\n"})
	}
	return u
}

func copyStandIn(t *testing.T, name, dir string) {
	t.Helper()
	testbed.Check(t, os.CopyFS(dir, os.DirFS("testdata/"+name)))
}

func release(repo *testbed.Machine, version string, files testbed.Files) {
	repo.Commit(files)
	repo.Git("tag", "v"+version)
}

// head is the local part of a version: 7 hex of the repository's commit.
func head(repo *testbed.Machine) string { return repo.Git("rev-parse", "HEAD")[:7] }
