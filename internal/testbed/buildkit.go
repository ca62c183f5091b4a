package testbed

import (
	"os"
	"path/filepath"
)

// StartBuildKit starts a BuildKit daemon with an empty cache, and makes it the machine's buildx builder.
// The flags are the daemon's.
func (m *Machine) StartBuildKit(flags ...string) {
	m.tb.Helper()
	address := m.startBuildKit(flags...)
	name := filepath.Base(filepath.Dir(address)) // The daemon's folder, which no other shares.
	m.Docker("buildx", "create", "--name", name, "--driver", "remote", address)
	m.Setenv("BUILDX_BUILDER", name)
}

// WithBuildctl gives the machine a BuildKit daemon, and no Docker at all.
func (m *Machine) WithBuildctl(flags ...string) *Machine {
	m.tb.Helper()
	m.Setenv("BUILDKIT_HOST", m.startBuildKit(flags...))
	m.Keep("bin/buildctl")
	return m
}

// startBuildKit runs a BuildKit daemon until the test ends, and returns its address.
func (m *Machine) startBuildKit(flags ...string) string {
	m.tb.Helper()
	dir := Must(os.MkdirTemp(shared.dir, "b"))
	socket := dir + "/sock"
	address := "unix://" + socket
	server, err := startDaemon(daemonSpec{
		argv: append([]string{
			filepath.Join(Tools(m.tb), "bin", "buildkitd"),
			"--root", dir + "/data",
			"--addr", address,
			"--otel-socket-path", dir + "/otel",
			"--oci-worker-net", "host",
			"--containerd-worker=false",
			"--allow-insecure-entitlement", "network.host",
		}, flags...),
		env:     os.Environ(),
		logPath: dir + "/log",
		ready:   func() bool { return accepts("unix", socket) },
	})
	Check(m.tb, err)
	m.tb.Cleanup(func() {
		server.stop()
		removeWithMounts(dir)
	})
	return address
}
