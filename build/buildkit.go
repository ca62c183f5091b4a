package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/proc"
)

const dockerfile = "Dockerfile"

// BuildKit builds through the docker command, on the buildx builder that the user has chosen.
type BuildKit struct { //nolint:revive // It is the product's name.
	// WorkDir is what relative paths in the Settings start from.
	WorkDir string
	// InEngine is true of the engine's own builder, which sees the engine's images and leaves its result there.
	InEngine bool
	// OnThisHost is true of a daemon behind a socket of this machine, whose loopback it then likely shares.
	OnThisHost bool
	// Lazy is true of a daemon with the stargz snapshotter, which does not pull the layers that it builds on.
	Lazy bool

	oneDaemon bool // any other may be several behind one address
	buildx    bool
	client    client
}

// client is the program that takes a request.
type client int

const (
	docker client = iota
	podman
	buildctl
)

// FindBuildKit asks docker which builder it would use. With no docker it takes the daemon at BUILDKIT_HOST, or else
// Podman, whose own builder reads the same Dockerfiles.
func FindBuildKit(ctx context.Context, workDir string) (*BuildKit, error) {
	_, err := exec.LookPath("docker")
	hasDocker := err == nil
	switch address := os.Getenv("BUILDKIT_HOST"); {
	case !hasDocker && address != "":
		return findBuildctl(ctx, workDir, address)
	case dockerapi.Command() == dockerapi.Podman:
		return findPodman(workDir)
	case !hasDocker:
		return nil, errors.New("this Dockerfile needs a builder, and there is no docker command on PATH: " +
			"install Docker or Podman, set BUILDKIT_HOST, or pass --no-build")
	default:
		return findBuildx(ctx, workDir)
	}
}

func findBuildx(ctx context.Context, workDir string) (*BuildKit, error) {
	described, err := exec.CommandContext(ctx, "docker", "buildx", "inspect").Output()
	if err != nil {
		// Docker 20.10 has BuildKit without buildx. A later one says what is missing when it is asked to build.
		return &BuildKit{WorkDir: workDir, InEngine: true}, context.Cause(ctx)
	}
	says := func(line string) bool { return regexp.MustCompile(`(?m)^` + line + `\s*$`).Match(described) }
	onThisHost := says(`Driver:\s+remote`) && says(`Endpoint:\s+unix://.*`)
	return &BuildKit{
		WorkDir:    workDir,
		InEngine:   says(`Driver:( +docker)?`), // An engine that is down names none.
		OnThisHost: onThisHost,
		Lazy:       hasStargz(described),
		oneDaemon:  onThisHost || says(`Driver:\s+docker-container`),
		buildx:     true,
	}, nil
}

// hasStargz reads the labels of a builder's workers, as buildx and buildctl print them.
func hasStargz(described []byte) bool {
	return regexp.MustCompile(`(?m)worker\.snapshotter:\s+stargz\s*$`).Match(described)
}

// Exporting returns the same builder, told to leave its image in a folder and not in the engine.
func (b *BuildKit) Exporting() *BuildKit {
	exporting := *b
	exporting.InEngine = false
	return &exporting
}

// IsPodman reports whether the builder is Podman's, which has no caches in common with BuildKit.
func (b *BuildKit) IsPodman() bool { return b.client == podman }

// ErrBuilder marks a failure that is not that of one of the Dockerfile's commands.
var ErrBuilder = errors.New("the build failed")

// Probe returns a command that fails if the builder does not answer, and what to do then.
func (b *BuildKit) Probe() (command []string, fix string) {
	switch b.client {
	case buildctl:
		return []string{"buildctl", "debug", "workers"}, "start buildkitd, or correct BUILDKIT_HOST"
	case podman:
		return []string{dockerapi.Podman, "info"}, "make `podman info` work for this user"
	default:
		return []string{"docker", "buildx", "inspect"},
			"install docker-buildx, or choose a builder that runs with `docker buildx use`"
	}
}

// Build implements Builder.
func (b *BuildKit) Build(ctx context.Context, r Request) (Result, error) {
	if err := r.writeDockerfile(); err != nil {
		return Result{}, err
	}
	if r.NoCache {
		r.Settings.CacheFrom = nil
		r.Reuse.From = nil
	}
	var log progress
	err := b.run(ctx, r, io.MultiWriter(r.Log, &log))
	if err != nil && ctx.Err() == nil && r.Push != nil && log.blamesPush(r.Push.Repo) {
		fmt.Fprintln(r.Log, "the builder cannot push, so it exports the image to this machine: "+
			"let it reach the registry, or pass --no-builder-push")
		r.Push = nil
		if b.oneDaemon { // What it has just built is the newest in its cache.
			r.NoCache = false
			r.Pull = false
		}
		err = b.run(ctx, r, r.Log)
	}
	if err != nil && !log.failedRun {
		return Result{}, fmt.Errorf("%w: %w", ErrBuilder, err)
	}
	if err != nil {
		return Result{}, fmt.Errorf("the build failed: %w", err)
	}
	result, err := b.result(r)
	result.Steps = log.steps
	return result, err
}

func (r *Request) writeDockerfile() error {
	files := map[string][]byte{
		dockerfile: r.Analysis.Dockerfile,
		// This takes the place of the context's own ignore file, which would hide included files.
		dockerfile + ".dockerignore": []byte("# The context is staged.\n"),
	}
	if r.Policy != nil {
		files[dockerfile+".rego"] = r.Policy
	}
	for name, content := range files {
		if err := os.WriteFile(r.path(name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (b *BuildKit) command(r Request) (commandLine, error) {
	switch b.client {
	case podman:
		return podmanCommand(r)
	case buildctl:
		return buildctlCommand(b, r.withReuse())
	default:
		return dockerCommand(b, r.withReuse()), nil
	}
}

func (b *BuildKit) run(ctx context.Context, r Request, log io.Writer) error {
	command, err := b.command(r)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = b.WorkDir
	cmd.Stdout = log
	cmd.Stderr = log
	// buildx would take SOURCE_DATE_EPOCH from the environment, past the key.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "SOURCE_DATE_EPOCH=")
	})
	cmd.Env = append(cmd.Env, r.Settings.Env...)
	cmd.Env = append(cmd.Env,
		"DOCKER_BUILDKIT=1", "BUILDX_NO_DEFAULT_ATTESTATIONS=1", "BUILDX_GIT_INFO=false", "BUILDX_GIT_LABELS=false")
	if b.IsPodman() && r.Reuse.MountNamespace != "" {
		cmd.Env = append(cmd.Env, "TMPDIR="+r.Dir) // That is where it keeps cache mounts, which have no namespaces.
	}
	return proc.Run(ctx, cmd)
}
