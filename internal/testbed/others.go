package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Keep leaves a machine only these of the programs that run or build containers.
func (m *Machine) Keep(programs ...string) {
	m.tb.Helper()
	links := Files{"imgkey": "-> " + shared.binary}
	for _, dir := range []string{"/usr/bin", "/usr/sbin"} {
		for _, entry := range Must(os.ReadDir(dir)) {
			if name := entry.Name(); !strings.HasPrefix(name, "docker") && name != "podman" {
				links[name] = "-> " + filepath.Join(dir, name)
			}
		}
	}
	for _, program := range programs {
		links[filepath.Base(program)] = "-> " + filepath.Join(Tools(m.tb), program)
	}
	Check(m.tb, os.RemoveAll(m.Home+"/bin"))
	Write(m.tb, m.Home+"/bin", links)
	m.Setenv("PATH", m.Home+"/bin")
}

// WithBuildctl gives the machine a BuildKit daemon, and no Docker at all.
func (m *Machine) WithBuildctl() *Machine {
	m.tb.Helper()
	m.Setenv("BUILDKIT_HOST", m.startBuildKit())
	m.Keep("bin/buildctl")
	return m
}

// nobody is who runs a rootless Podman.
const nobody = 65534

// WithPodman gives the machine an empty Podman, and no Docker. With rootless, its commands run as a user who is not root.
func (m *Machine) WithPodman(rootless bool) *Machine {
	m.tb.Helper()
	dir, tools := Must(os.MkdirTemp(shared.dir, "p")), Tools(m.tb)+"/podman"
	Write(m.tb, dir, Files{
		"run/":         "",
		"storage.conf": fmt.Sprintf("[storage]\ndriver = 'overlay'\ngraphroot = '%s/data'\nrunroot = '%[1]s/run'\nrootless_storage_path = '%[1]s/data'\n", dir),
		"containers.conf": fmt.Sprintf(`[containers]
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
`, dir, tools),
	})
	Write(m.tb, m.Home, Files{".config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`})
	m.Keep("podman/bin/podman")
	for name, value := range map[string]string{
		"CONTAINERS_CONF": dir + "/containers.conf", "CONTAINERS_STORAGE_CONF": dir + "/storage.conf",
		"PODMAN_IGNORE_CGROUPSV1_WARNING": "1", "XDG_RUNTIME_DIR": dir + "/run",
	} {
		m.Setenv(name, value)
	}
	if rootless {
		m.unprivileged(dir)
	}
	m.tb.Cleanup(func() {
		m.Run("sh", "-c", "podman system migrate") // It ends the process that holds a rootless namespace.
		_ = syscall.Unmount(dir+"/data/overlay", 0)
	})
	return m
}

// unprivileged runs the machine's commands as nobody, in a view of the file system in which that user has a range of
// further IDs and can reach the test bed.
func (m *Machine) unprivileged(owned string) {
	m.tb.Helper()
	root, tools := filepath.Dir(m.Home), Tools(m.tb)
	Write(m.tb, owned, Files{"subid": "nobody:200000:65536\n", "tools/": ""})
	m.Sh(fmt.Sprintf("chmod 755 %s %s && chown -R %d %s %s", shared.dir, filepath.Dir(root), nobody, root, owned))
	top := "/" + strings.Split(tools, "/")[1]
	m.wrapper = []string{"/usr/bin/unshare", "--mount", "sh", "-ec", fmt.Sprintf(`
		mount --bind %[1]s/subid /etc/subuid; mount --bind %[1]s/subid /etc/subgid
		if ! setpriv --reuid=%[4]d test -x %[2]s; then
			mount --bind %[2]s %[1]s/tools; mount -t tmpfs none %[3]s; mkdir -p %[2]s; mount --bind %[1]s/tools %[2]s
		fi
		exec setpriv --reuid=%[4]d --regid=%[4]d --clear-groups "$@"`, owned, tools, top, nobody), "sh"}
}

// Trust lets the machine's Podman reach a registry over plain HTTP.
func (m *Machine) Trust(registry *Registry) {
	m.tb.Helper()
	m.Sh(`printf "[[registry]]\nlocation = '` + registry.Host + `'\ninsecure = true\n" >~/.config/containers/registries.conf`)
}
