//go:build testbed

package compat_test

import (
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestARefreshByTheReleaseRollsBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, secondRelease)
	p.With(testbed.SharedEngine(t))
	base := p.registry.PushBusybox(t)
	p.Commit(testbed.Files{
		"imgkey.yaml":           "images: {ci: {network: none, tags: [stable]}}",
		".ci/docker/Dockerfile": "FROM " + base + "\nRUN cat /proc/sys/kernel/random/uuid >/made\n",
	})
	original := p.Old("resolve", "--json").Is("built")
	refreshed := p.Old("resolve", "--json", "--force").Is("built")
	p.rollsBack(refreshed, original)
}

// rollsBack checks that this code can undo the release's refresh of the image ci, and then prune what is left of it.
func (p project) rollsBack(refreshed, original testbed.Image) {
	p.t.Helper()
	if refreshed.Digest == original.Digest || p.countTags("note-") == 0 {
		p.t.Fatalf("the release has not replaced %s, or has left no note", original.Digest)
	}
	p.knowsAllThatIsStored()
	p.Imgkey("ls", "--remote").Prints("no, replaced")
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK().Prints("kept for a rollback")

	p.Imgkey("rollback", "ci").OK()
	testbed.Equal(p.t, "the digest after a rollback", p.Imgkey("resolve", "--json").Is("hit").Digest, original.Digest)
	p.tagsAre(original.Digest, "stable", "last")

	p.Imgkey("prune", "--remote", "--keep-commits=1", "--keep-replaced=0", "--yes").OK()
	p.Run("crane", "manifest", p.registry.Host+"/team/ci@"+refreshed.Digest).Exits(1)
	p.tagsAre(original.Digest, "stable", "last")
	p.Imgkey("verify", "--remote").Exits(0, "none broken")
}
