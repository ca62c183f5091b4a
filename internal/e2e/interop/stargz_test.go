//go:build interop

package interop_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/testbed"
)

// variedSteps makes layers with large and small files, links, odd modes and deletions.
const variedSteps = `
RUN mkdir -p /t/gone /t/kept && cd /t && for n in 1 2 3 4; do head -c 6000000 /dev/urandom >big$n; done && \
    for n in $(seq 50); do echo $n >kept/$n; done && touch empty gone/a && ln kept/1 hard && ln -s kept/2 soft && \
    mkfifo pipe && chown 7:8 kept/3 && chmod 4750 kept/4
RUN rm -r /t/gone /t/kept/5 && echo changed >/t/kept/6
COPY pin /t/
`

const describeTree = `cd /t; find . -exec stat -c '%N %F %a %u:%g %Y' {} + | sort; find . -type f -exec sha256sum {} + | sort`

// newStargzProject publishes an image, has a job read a part of it, and publishes the next with that fetched ahead.
func newStargzProject(t *testing.T) (*testbed.Machine, *testbed.Registry) {
	t.Helper()
	registry := testbed.StartRegistry(t)
	m := testbed.NewMachine(t).With(testbed.SharedEngine(t))
	m.Commit(testbed.Files{
		"imgkey.yaml":           "registry: " + registry.Host + "\nimages: {ci: {network: host, lazy: stargz}}",
		".ci/docker/Dockerfile": "FROM " + registry.PushBusybox(t) + variedSteps,
		".ci/docker/pin":        "1",
	})
	m.Imgkey("resolve").OK()

	runner := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)).In(m.Dir)
	const job = "cat /t/kept/1? /t/hard; dd if=/t/big2 of=/dev/null bs=1M skip=1 count=2"
	runner.Imgkey("run", "--lazy", "--network=none", "--", "sh", "-ec", job).Exits(0, "on a lazy image")
	m.Commit(testbed.Files{".ci/docker/pin": "2"})
	m.Imgkey("resolve").OK()
	return m, registry
}

func TestAPodSeesTheTreeThatAPullGives(t *testing.T) {
	m, registry := newStargzProject(t)
	ref := m.Output("imgkey", "resolve")
	if manifest := m.Output("crane", "manifest", ref); !strings.Contains(manifest, "stargz.prefetch") {
		t.Fatalf("nothing is fetched ahead: %s", manifest)
	}

	trees := map[testbed.Snapshotter]string{}
	// The lowest of the four layers is the sandbox's, which the node has already.
	for snapshotter, lazyLayers := range map[testbed.Snapshotter]int{testbed.Stargz: 3, testbed.Overlayfs: 0} {
		node := testbed.StartNode(t, testbed.NodeOptions{
			Snapshotter: snapshotter,
			Sandbox:     registry.PushSandbox(t),
			Registries:  []string{registry.Host},
		})
		trees[snapshotter] = node.Run(ref, describeTree)
		testbed.Equal(t, "the lazy layers with "+string(snapshotter), node.LazyLayers(), lazyLayers)
	}
	pulled := m.Docker("run", "--rm", "--network=none", ref, "sh", "-ec", describeTree)
	for snapshotter, tree := range trees {
		if diff := cmp.Diff(pulled, tree); diff != "" {
			t.Errorf("(-docker +%s):\n%s", snapshotter, diff)
		}
	}
}

func TestPodmanPullsStargzLayers(t *testing.T) {
	m, _ := newStargzProject(t)
	ref := m.Output("imgkey", "resolve")
	podman := testbed.NewMachine(t).WithPodman(false)
	podman.Sh("podman pull --tls-verify=false " + ref)
	testbed.Equal(t, "a file", podman.Sh("podman run --rm --network=none "+ref+" cat /t/hard"), "1")
}

func TestABuilderWithTheSnapshotterReusesStepsWithoutPullingThem(t *testing.T) {
	const stargz = "--oci-worker-snapshotter=stargz"
	for client, startBuilder := range map[string]func(*testbed.Machine){
		"buildx":   func(m *testbed.Machine) { m.StartBuildKit(stargz) },
		"buildctl": func(m *testbed.Machine) { m.WithBuildctl(stargz) },
	} {
		t.Run(client, func(t *testing.T) {
			m, _ := newStargzProject(t)
			dockerfile := testbed.Read(t, m.Dir, ".ci/docker/Dockerfile")
			m.Commit(testbed.Files{".ci/docker/Dockerfile": dockerfile + "RUN cat /t/hard /t/pin >/both\n"})
			before := m.Output("imgkey", "resolve", "--at=HEAD~")

			builder := testbed.NewMachine(t).In(m.Dir)
			startBuilder(builder)
			built := builder.Imgkey("resolve", "--json").Exits(0, "CACHED", "the builder uploaded what was new").Is("built")
			layers := func(ref string) string { return m.Sh("crane manifest " + ref + " | jq -c '.layers[:4]'") }
			testbed.Equal(t, "the reused layers", layers(built.Ref), layers(before))

			runner := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)).In(m.Dir)
			job := runner.Imgkey("run", "--lazy", "--network=none", "--", "cat", "/both").Exits(0, "on a lazy image")
			testbed.Equal(t, "the new step", job.Stdout, "1\n2")
			m.Imgkey("verify", "--remote").OK()
		})
	}
}
