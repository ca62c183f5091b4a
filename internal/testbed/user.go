package testbed

import (
	"os"
	"path/filepath"
)

// UserID is that of a machine's user after AsUser. Debian calls it nobody.
const UserID = "65534"

// SystemSudo is the original sudo, which .ci/install-testbed installs.
const SystemSudo = "/usr/bin/sudo"

// asUser takes the test bed, a sudo, a sudoers file and a command line. All that it changes is in its own namespace.
const asUser = `mount --make-private /
mount --bind "$1" /mnt
mount --bind "$2" /usr/bin/sudo
mount --bind "$3" /etc/sudoers
shift 3
exec setpriv --reuid=` + UserID + ` --regid=` + UserID + ` --groups=docker "$@"`

// AsUser makes the machine a runner that is not root: its user may use Docker, and through sudo may run exactly one
// command line, with none of its variables. It is the last thing to set on a machine.
func (m *Machine) AsUser(sudo, allowed string) {
	m.tb.Helper()
	root := filepath.Dir(m.Home)
	sudoers := filepath.Join(root, "sudoers")
	Check(m.tb, os.WriteFile(sudoers, []byte("nobody ALL=(root) NOPASSWD: "+allowed+"\n"), 0o400))
	Check(m.tb, os.MkdirAll(m.Cache, 0o755))
	Check(m.tb, os.RemoveAll(m.Home+"/.docker/cli-plugins"))
	m.Output("git", "config", "--global", "safe.directory", "*")
	m.Output("chown", "-R", UserID, m.Home, m.Cache)
	for _, dir := range []string{shared.dir, filepath.Dir(root), filepath.Dir(filepath.Dir(m.Dir))} {
		m.Output("chmod", "o+x", dir)
	}
	m.Sh(`chmod o+x "$(dirname "${DOCKER_HOST#unix://}")"`)

	m.Setenv("PATH", filepath.Dir(shared.binary)+":/mnt/docker26/usr/bin:/usr/bin:/usr/sbin")
	m.wrapper = []string{
		"unshare", "--mount", "--propagation=unchanged", "sh", "-ec", asUser, "sh", Tools(m.tb), sudo, sudoers,
	}
}
