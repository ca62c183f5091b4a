package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// nobody is the user who runs a rootless Podman.
const nobody = 65534

// podmanStorageConf takes the folder of this Podman's state.
const podmanStorageConf = `[storage]
driver = 'overlay'
graphroot = '%[1]s/data'
runroot = '%[1]s/run'
rootless_storage_path = '%[1]s/data'
`

// podmanContainersConf takes the folder of this Podman's state, and the one in which Podman is installed.
const podmanContainersConf = `[containers]
netns = 'host'
default_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']
[network]
network_config_dir = '%[1]s/networks'
[engine]
cgroup_manager = 'cgroupfs'
events_logger = 'none'
lock_type = 'file'
tmp_dir = '%[1]s/run/tmp'
runtime = 'runc'
conmon_path = ['%[2]s/bin/conmon']
helper_binaries_dir = ['%[2]s/lib/podman', '%[2]s/bin']
`

// WithPodman gives the machine an empty Podman, and no Docker. With rootless, its commands do not run as root.
func (m *Machine) WithPodman(rootless bool) *Machine {
	m.tb.Helper()
	state := Must(os.MkdirTemp(shared.dir, "p"))
	Write(m.tb, state, Files{
		"run/":            "",
		"storage.conf":    fmt.Sprintf(podmanStorageConf, state),
		"containers.conf": fmt.Sprintf(podmanContainersConf, state, Tools(m.tb)+"/podman"),
	})
	Write(m.tb, m.Home, Files{".config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`})

	m.Keep("podman/bin/podman")
	m.Setenv("CONTAINERS_CONF", state+"/containers.conf")
	m.Setenv("CONTAINERS_STORAGE_CONF", state+"/storage.conf")
	m.Setenv("PODMAN_IGNORE_CGROUPSV1_WARNING", "1")
	m.Setenv("XDG_RUNTIME_DIR", state+"/run")
	if rootless {
		m.runAsNobody(state)
	}

	m.tb.Cleanup(func() {
		m.Run("sh", "-c", "podman system migrate") // It ends the process that holds a rootless namespace.
		_ = syscall.Unmount(state+"/data/overlay", 0)
	})
	return m
}

// asNobodyScript runs its arguments as nobody, in a mount namespace of its own. There that user has a range of
// further IDs, and can reach the test bed even if it lies below a folder such as /root.
// It takes the folder of Podman's state, the test bed, the first folder of the test bed's path, and nobody's ID.
const asNobodyScript = `
state=%[1]s tools=%[2]s top=%[3]s nobody=%[4]d
mount --bind $state/subid /etc/subuid
mount --bind $state/subid /etc/subgid
if ! setpriv --reuid=$nobody test -x $tools; then
	mount --bind $tools $state/tools
	mount -t tmpfs none $top
	mkdir -p $tools
	mount --bind $state/tools $tools
fi
exec setpriv --reuid=$nobody --regid=$nobody --clear-groups "$@"`

// runAsNobody gives the machine's folders and Podman's state to nobody, who then runs all of its commands.
func (m *Machine) runAsNobody(state string) {
	m.tb.Helper()
	Write(m.tb, state, Files{
		"subid":  "nobody:200000:65536\n",
		"tools/": "",
	})
	machineRoot := filepath.Dir(m.Home)
	m.Sh(fmt.Sprintf("chmod 755 %s %s", shared.dir, filepath.Dir(machineRoot)))
	m.Sh(fmt.Sprintf("chown -R %d %s %s", nobody, machineRoot, state))

	tools := Tools(m.tb)
	top := "/" + strings.Split(tools, "/")[1]
	script := fmt.Sprintf(asNobodyScript, state, tools, top, nobody)
	m.wrapper = []string{"/usr/bin/unshare", "--mount", "sh", "-ec", script, "sh"}
}

// Trust lets the machine's Podman reach a registry over plain HTTP.
func (m *Machine) Trust(registry *Registry) {
	m.tb.Helper()
	// The machine writes the file itself, so that it belongs to the machine's user.
	conf := fmt.Sprintf(`[[registry]]\nlocation = '%s'\ninsecure = true\n`, registry.Host)
	m.Sh(`printf "` + conf + `" >>~/.config/containers/registries.conf`)
}
