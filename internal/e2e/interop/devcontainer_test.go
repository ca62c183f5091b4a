//go:build interop

package interop_test

import (
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestTheDevContainerToolStartsThePulledImage(t *testing.T) {
	registry := testbed.StartRegistry(t)
	ci := testbed.NewMachine(t).With(testbed.SharedEngine(t))
	ci.Setenv("IMGKEY_REGISTRY", registry.Host)
	ci.Commit(testbed.Files{
		".devcontainer/devcontainer.json": `{
			"build": {"dockerfile": "Dockerfile", "cacheFrom": "devcontainer", "options": ["--network=none"]},
			"runArgs": ["--network=none"]
		}`,
		".devcontainer/Dockerfile": "FROM " + registry.PushBusybox(t) + `
RUN mkdir -p /etc /root && echo root:x:0:0::/root:/bin/sh >/etc/passwd
RUN cat /proc/sys/kernel/random/uuid >/stamp
`,
	})
	stamp := ci.Docker("run", "--rm", "--network=none", ci.Output("imgkey", "resolve"), "cat", "/stamp")

	laptop := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)).In(ci.Dir)
	laptop.Setenv("IMGKEY_REGISTRY", registry.Host)
	laptop.Imgkey("pull").OK()
	laptop.Docker("image", "inspect", "devcontainer") // Were it absent, the builder would ask a public registry for it.

	tool := testbed.InteropProgram(t, "devcontainer")
	node := testbed.InteropProgram(t, "node")
	// The tool asks its makers for a list of features that it must refuse. This sends that to a closed port.
	laptop.Setenv("https_proxy", "http://"+testbed.FreeAddress())
	laptop.Output(node, tool, "up", "--workspace-folder", ".")
	got := laptop.Output(node, tool, "exec", "--workspace-folder", ".", "cat", "/stamp")
	testbed.Equal(t, "the stamp, which a step that ran again would change", got, stamp)
}
