package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Snapshotter is how a node keeps layers.
type Snapshotter string

// The snapshotters of the test bed's containerd.
const (
	Overlayfs Snapshotter = "overlayfs" // pulls each layer whole
	Stargz    Snapshotter = "stargz"
)

// nodeConfig takes the node's folder, the snapshotter, the sandbox's image, and further settings.
// Of stargz-snapshotter's own settings it has only the one that allows plain HTTP on loopback.
const nodeConfig = `version = 3
root = "%[1]s/root"
state = "%[1]s/state"
imports = []
disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
[grpc]
address = "%[1]s/sock"
[plugins."io.containerd.cri.v1.images"]
snapshotter = %[2]q
disable_snapshot_annotations = false
use_local_image_pull = %[4]t
pinned_images = {sandbox = %[3]q}
registry = {config_path = "%[1]s/hosts"}
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
cni = {conf_dir = "%[1]s/cni"}
[plugins."io.containerd.snapshotter.v1.stargz".registry]
config_path = "%[1]s/hosts"
%[5]s
`

// podConfig takes the pod's name and the folder of its logs. Its network is the machine's.
const podConfig = `{"metadata": {"name": %q, "namespace": "test", "uid": %[1]q}, "log_directory": %q,
"linux": {"security_context": {"namespace_options": {"network": 2}}}}`

// containerConfig takes the image.
const containerConfig = `{"metadata": {"name": "job"}, "image": {"image": %q}, "log_path": "job.log",
"command": ["sleep", "86400"], "linux": {"security_context": {"namespace_options": {"network": 2}}}}`

// Node is containerd as a Kubernetes node has it, reached through CRI alone. It needs `make interop`.
type Node struct {
	tb      testing.TB
	machine *Machine
	dir     string
	daemon  *daemon
}

// NodeOptions says how to set a node up.
type NodeOptions struct {
	Snapshotter Snapshotter
	Sandbox     string   // an image whose own command waits
	Registries  []string // on loopback
	Settings    string   // further TOML
}

// StartNode starts a node with no images.
func StartNode(tb testing.TB, options NodeOptions) *Node {
	tb.Helper()
	n := &Node{tb: tb, machine: NewMachine(tb), dir: Must(os.MkdirTemp(shared.dir, "n"))}
	isLazy := options.Snapshotter == Stargz
	files := Files{
		"config.toml": fmt.Sprintf(nodeConfig, n.dir, options.Snapshotter, options.Sandbox, isLazy, options.Settings),
	}
	for _, host := range options.Registries {
		files["hosts/"+host+"/hosts.toml"] = fmt.Sprintf("server = %q\n", "http://"+host)
	}
	Write(tb, n.dir, files)

	containerd := InteropProgram(tb, "containerd")
	n.machine.Setenv("CONTAINER_RUNTIME_ENDPOINT", "unix://"+n.dir+"/sock")
	n.machine.Setenv("IMAGE_SERVICE_ENDPOINT", "unix://"+n.dir+"/sock")
	server, err := startDaemon(daemonSpec{
		argv:    []string{containerd, "--config", n.dir + "/config.toml"},
		env:     []string{"PATH=" + filepath.Dir(containerd) + ":/usr/sbin:/usr/bin"},
		logPath: n.dir + "/log",
		ready:   func() bool { return accepts("unix", n.dir+"/sock") && n.crictl("pods").Code == 0 },
	})
	Check(tb, err)
	n.daemon = server
	tb.Cleanup(n.Stop)
	return n
}

func (n *Node) crictl(args ...string) Result {
	n.tb.Helper()
	return n.machine.Run(InteropProgram(n.tb, "crictl"), append([]string{"--timeout=30m"}, args...)...)
}

// Run pulls an image and runs a script in a new pod, as a kubelet would. It returns what the script printed.
func (n *Node) Run(image, script string) string {
	n.tb.Helper()
	logs := Must(os.MkdirTemp(n.dir, "pod"))
	Write(n.tb, logs, Files{
		"pod.json":       fmt.Sprintf(podConfig, filepath.Base(logs), logs),
		"container.json": fmt.Sprintf(containerConfig, image),
	})
	pod := n.crictl("runp", logs+"/pod.json").OK().Stdout
	n.crictl("pull", image).OK()
	container := n.crictl("create", "--no-pull", pod, logs+"/container.json", logs+"/pod.json").OK().Stdout
	n.crictl("start", container).OK()
	return strings.TrimSpace(n.crictl("exec", container, "sh", "-ec", script).OK().Stdout)
}

// LazyLayers returns how many layers stargz-snapshotter has mounted.
func (n *Node) LazyLayers() int {
	return len(mountsBelow(n.dir, "fuse.rawBridge"))
}

// Stop stops the node and deletes its images. It may be called twice.
func (n *Node) Stop() {
	if accepts("unix", n.dir+"/sock") {
		n.crictl("rmp", "--all", "--force")
	}
	n.daemon.stop()
	removeWithMounts(n.dir)
}

// PushSandbox puts in the registry an image for a pod's sandbox, and returns its reference.
func (r *Registry) PushSandbox(tb testing.TB) string {
	tb.Helper()
	ref := r.Host + "/base/sandbox:1"
	NewMachine(tb).Output("crane", "mutate", r.PushBusybox(tb), "--cmd=sleep,86400", "--tag="+ref)
	return ref
}
