package dockerapi

import (
	"bytes"
	"os"
	"os/exec"
)

// The commands that run containers.
const (
	Docker = "docker"
	Podman = "podman"
)

// maxWrapperSize tells a wrapper script, which has a few lines, from the real docker binary.
const maxWrapperSize = 4096

// Command returns the engine's command, Docker or Podman. IMGKEY_ENGINE chooses it.
// Otherwise it is Podman only if docker is missing, or is a wrapper around Podman.
func Command() string {
	if chosen := os.Getenv("IMGKEY_ENGINE"); chosen == Podman || chosen == Docker {
		return chosen
	}
	if _, err := exec.LookPath(Podman); err != nil {
		return Docker
	}
	dockerPath, err := exec.LookPath(Docker)
	if err != nil || wrapsPodman(dockerPath) {
		return Podman
	}
	return Docker
}

// wrapsPodman reports whether the program at path is a script that runs Podman.
func wrapsPodman(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() >= maxWrapperSize {
		return false
	}
	script, err := os.ReadFile(path)
	if err != nil {
		return false
	}
	return bytes.Contains(script, []byte(Podman))
}
