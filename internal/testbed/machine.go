package testbed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const gitConfig = `[user]
name = test
email = test@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
`

// Machine is a runner or a laptop: a folder to work in, and a home, cache and Docker config of its own.
// It inherits nothing from the environment but PATH.
type Machine struct {
	Dir     string // where commands run
	Home    string
	Cache   string // imgkey's cache folder
	tb      testing.TB
	env     []string
	wrapper []string // starts every command line
}

// NewMachine returns a machine with an empty folder and no engine.
func NewMachine(tb testing.TB) *Machine {
	tb.Helper()
	root := Must(filepath.EvalSymlinks(tb.TempDir()))
	m := &Machine{
		Dir:   root + "/work",
		Home:  root + "/home",
		Cache: root + "/cache",
		tb:    tb,
	}
	Write(tb, root, Files{
		"work/":           "",
		"home/.gitconfig": gitConfig,
	})
	if tools := os.Getenv("IMGKEY_TESTBED"); tools != "" {
		Write(tb, m.Home+"/.docker/cli-plugins", Files{
			"docker-buildx":  "-> " + tools + "/bin/docker-buildx",
			"docker-compose": "-> " + tools + "/bin/docker-compose",
		})
	}
	m.env = []string{
		"PATH=" + filepath.Dir(shared.binary) + ":" + os.Getenv("PATH"),
		"HOME=" + m.Home,
		"IMGKEY_CACHE_DIR=" + m.Cache,
		"IMGKEY_LEASE_TIMEOUT=6s",
		"DOCKER_HOST=unix://" + root + "/no-engine",
		"GIT_CONFIG_NOSYSTEM=1",
		"AWS_EC2_METADATA_DISABLED=true",
	}
	return m
}

// With gives the machine an engine.
func (m *Machine) With(engine *Engine) *Machine {
	m.Setenv("DOCKER_HOST", engine.Host)
	return m
}

// In returns the same machine, working in another folder.
func (m *Machine) In(dir string) *Machine {
	other := *m
	other.Dir = dir
	other.env = slices.Clone(m.env)
	return &other
}

// Setenv sets a variable for later commands.
func (m *Machine) Setenv(name, value string) {
	m.env = append(m.env, name+"="+value)
}

// Become gives this process the machine's environment, until the test ends.
func (m *Machine) Become() {
	for _, pair := range m.env {
		name, value, _ := strings.Cut(pair, "=")
		m.tb.Setenv(name, value)
	}
}

// Keep takes docker and podman off the machine's PATH, and puts these programs of the test bed on it.
func (m *Machine) Keep(programs ...string) {
	m.tb.Helper()
	links := Files{"imgkey": "-> " + shared.binary}
	for _, dir := range []string{"/usr/bin", "/usr/sbin"} {
		for _, entry := range Must(os.ReadDir(dir)) {
			name := entry.Name()
			if strings.HasPrefix(name, "docker") || name == "podman" {
				continue
			}
			links[name] = "-> " + filepath.Join(dir, name)
		}
	}
	for _, program := range programs {
		links[filepath.Base(program)] = "-> " + filepath.Join(Tools(m.tb), program)
	}

	bin := m.Home + "/bin"
	Check(m.tb, os.RemoveAll(bin))
	Write(m.tb, bin, links)
	m.Setenv("PATH", bin)
}

// Write puts files in the machine's folder.
func (m *Machine) Write(files Files) {
	m.tb.Helper()
	Write(m.tb, m.Dir, files)
}

// Commit writes files and commits everything, in a new repository if need be. It returns the commit.
func (m *Machine) Commit(files Files) string {
	m.tb.Helper()
	m.Write(files)
	if _, err := os.Stat(filepath.Join(m.Dir, ".git")); err != nil {
		m.Git("init", "-q")
	}
	m.Git("add", "-A")
	m.Git("commit", "-q", "--allow-empty", "-m", "change")
	return m.Git("rev-parse", "HEAD")
}

// Developer returns a machine that works in dir with this process's environment, and so with its Go caches.
func Developer(tb testing.TB, dir string) *Machine {
	tb.Helper()
	m := NewMachine(tb).In(dir)
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		m.Setenv(name, value)
	}
	return m
}
