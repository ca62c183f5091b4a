//go:build testbed

package pulling_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/internal/testbed"
)

// notRoot runs imgkey as a user who can reach the engine only through its API.
func notRoot(m *testbed.Machine, engine *testbed.Engine, args ...string) testbed.Result {
	argv := slices.Concat(engine.Hidden(), []string{"imgkey"}, args)
	return m.Run(argv[0], argv[1:]...)
}

// smallDisk returns an empty folder that holds 4 MB.
func smallDisk(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	testbed.Check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"))
	t.Cleanup(func() { testbed.Check(t, syscall.Unmount(dir, 0)) })
	return dir
}

func TestAnImageIsTheSameReadInPlaceAndThroughTheAPI(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]testbed.EngineKind{"Docker 26": testbed.Docker26, "Docker 20.10": testbed.Docker20} {
		t.Run(name, func(t *testing.T) {
			// The last two steps make the same layer, which an archive holds once.
			p := newProject(t, "", twoLayers+"RUN rm /bin/ls && ln /big /hard && mkdir -m 700 /d\nCOPY pin /d/\nCOPY pin /d/\n")
			engine := testbed.StartEngine(t, kind)
			m := p.In(p.Dir).With(engine)
			if kind == testbed.Docker20 {
				testbed.Check(t, os.RemoveAll(m.Home+"/.docker"))
				m.Setenv("PATH", filepath.Dir(testbed.Binary())+":/usr/bin:/bin")
			}
			m.Imgkey("resolve", "--no-push").OK()
			saves := func() int {
				nextSecond := fmt.Sprint("--until=", time.Now().Unix()+1)
				return strings.Count(m.Docker("events", "--since=1h", nextSecond), " image save ")
			}
			inPlace := m.Output("imgkey", "resolve")
			equal(t, "saves for root", saves(), 0)
			saved := notRoot(m, engine, "resolve", "--registry", p.proxy.Host+"/other").OK().Stdout
			equal(t, "saves for another user", saves(), 1)
			equal(t, "the layers", fmt.Sprint(p.layers(saved)), fmt.Sprint(p.layers(inPlace)))
		})
	}
}

func TestLayersStreamOutOfTheEngine(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "RUN head -c 40000000 /dev/zero >/zeros\n")
	engine := testbed.StartEngine(t, testbed.Docker26)
	m := p.In(p.Dir).With(engine)
	m.Setenv("IMGKEY_CACHE_DIR", smallDisk(t))
	ref := notRoot(m, engine, "resolve").OK().Stdout
	equal(t, "the file's size", p.Sh("crane export "+ref+" - | tar -xO zeros | wc -c"), "40000000")
	equal(t, "the base's layer", p.layers(ref)[0].Digest, p.layers(p.base)[0].Digest)

	// What does not fit even compressed leaves no tag, and is published without a build once there is room.
	m.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM " + p.base + "\nRUN head -c 9000000 /dev/urandom >/noise\n"})
	full := notRoot(m, engine, "resolve").Exits(1, "the disk is full", "the next run")
	equal(t, "the answer", full.Stdout, "")
	equal(t, "key tags", strings.Count(p.Output("crane", "ls", p.proxy.Host+"/team/ci"), "key-"), 1)
	m.Sh(`mount -o remount,size=32m "$IMGKEY_CACHE_DIR"`)
	notRoot(m, engine, "resolve", "--json").Is("hit")
}

func TestAnEngineWithContainerdsStorePublishes(t *testing.T) {
	t.Parallel()
	engine := testbed.StartEngine(t, testbed.Docker26Containerd)
	for settings, want := range map[string]types.MediaType{"layers: delta": types.OCILayerZStd, "": types.OCILayerZStd, "compression: gzip": types.OCILayer} {
		p := newProject(t, settings, "RUN seq 50000 >/big # "+string(want)+"\nCOPY pin /pin\n")
		m := p.In(p.Dir).With(engine)
		ref := m.Imgkey("resolve", "--json").Is("built").Ref
		layer := p.layers(ref)[1]
		equal(t, "the type of a new layer", layer.MediaType, want)
		asTheEngineHasIt := strings.Contains(m.Sh("docker save "+ref+" | tar -t"), layer.Digest.Hex)
		equal(t, "the engine's own blob is published with "+settings, asTheEngineHasIt, settings != "layers: delta")
		p.Docker("pull", ref)
		equal(t, "the file", shell(p.Machine, ref, "cat /pin"), "1")
	}
}

func TestABaseOfWhichContainerdsStoreHasNoBlob(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "")
	m, twin := p.runner(testbed.Docker26Containerd), p.registry.Host+"/base/twin:1"
	m.Output("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false", "--format=oci",
		"--dest-compress-format=zstd", "--dest-force-compress-format", "docker://"+p.base, "docker://"+twin)
	m.Sh("docker pull " + p.base + " && docker pull " + twin)
	equal(t, "the engine has the blob", strings.Contains(m.Sh("docker save "+twin+" | tar -t"), p.layers(twin)[0].Digest.Hex), false)

	p.Commit(testbed.Files{"tag.sh": "#!/bin/sh\ndocker tag " + twin + ` "$3"`, ".ci/docker/Dockerfile": "FROM " + twin + "\nCOPY pin /pin"})
	m.Imgkey("resolve", "--script=tag.sh", "twin").Exits(1, "keeps no blob", "pull it again")
	ref := m.Imgkey("resolve", "--json").Is("built").Ref
	p.Docker("pull", ref)
	equal(t, "the file", shell(p.Machine, ref, "cat /pin"), "1")
}

func TestTheOwnerOfARootlessEnginePublishesFilesThatAreNotTheirs(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "RUN echo private >/file && chmod 600 /file && chown 7 /file\n")
	// This user owns the engine's folder, and has none of root's rights over other users' files.
	ref := p.In(p.Dir).With(testbed.StartEngine(t, testbed.Docker26)).Output("unshare", "--user", "--map-user=1000", "--map-group=1000", "imgkey", "resolve")
	equal(t, "the file", p.Sh("crane export "+ref+" - | tar -xO file"), "private")
}

func TestABaseIsMountedAfterItsTagHasMoved(t *testing.T) {
	t.Parallel()
	p := newProject(t, "layers: delta", twoLayers)
	m := p.runner(testbed.Docker26)
	m.Docker("pull", p.base)
	base := p.layers(p.base)[0].Digest
	p.Sh("tar -cf $HOME/other.tar imgkey.yaml && crane append -f $HOME/other.tar -t " + p.base + " && crane mutate --set-platform linux/amd64 " + p.base)
	equal(t, "the lowest layer", p.layers(m.Output("imgkey", "resolve"))[0].Digest, base)
}
