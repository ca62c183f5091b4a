package build

import (
	"errors"
	"os/exec"
	"slices"
	"time"

	"github.com/imgkey/imgkey/internal/dockerapi"
)

func findPodman(workDir string) (*BuildKit, error) {
	if _, err := exec.LookPath(dockerapi.Podman); err != nil {
		return nil, dockerapi.ErrNoPodman
	}
	return &BuildKit{WorkDir: workDir, InEngine: true, client: podman}, nil
}

// podmanCommand leaves out BuildKit's caches, which Podman cannot read.
func podmanCommand(r Request) (commandLine, error) {
	if r.Attest != nil {
		return nil, errors.New("`sbom` and `provenance` come from BuildKit, and this is Podman: " +
			"leave them out, or build with BuildKit")
	}
	// Only Docker's format has HEALTHCHECK, SHELL and ONBUILD.
	c := commandLine{dockerapi.Podman, "build", "--format=docker", "--identity-label=false"}
	c.addShared(r)
	c.add("ignorefile", r.path(dockerfile+".dockerignore"))
	if slices.Contains(r.Settings.Allow, "security.insecure") {
		c.add("cap-add", "all")
	}
	if r.NoCache || len(r.Settings.Uncached) > 0 {
		c.add("no-cache", "true")
	}
	if !r.Reuse.NotBefore.IsZero() {
		c.add("cache-ttl", time.Since(r.Reuse.NotBefore).Round(time.Millisecond).String())
	}
	if r.filesTo != "" {
		c.add("output", csvLine("type=local", "dest="+r.filesTo))
		return append(c, "--layers=false", r.Context), nil
	}
	c.add("tag", "docker.io/library/"+r.Tag) // That is what its Docker API takes a short name for.
	return append(c, r.Context), nil
}
