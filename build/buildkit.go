package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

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
	oneDaemon  bool // any other may be several behind one address
	buildx     bool
}

// FindBuildKit asks docker which builder it would use.
func FindBuildKit(ctx context.Context, workDir string) (*BuildKit, error) {
	if _, err := exec.LookPath("docker"); err != nil {
		return nil, errors.New("this Dockerfile needs BuildKit, and there is no docker command on PATH: install Docker, or pass --no-build")
	}
	described, err := exec.CommandContext(ctx, "docker", "buildx", "inspect").Output()
	if err != nil {
		// Docker 20.10 has BuildKit without buildx. A later one says what is missing when it is asked to build.
		return &BuildKit{WorkDir: workDir, InEngine: true}, context.Cause(ctx)
	}
	says := func(line string) bool { return regexp.MustCompile(`(?m)^` + line + `\s*$`).Match(described) }
	b := &BuildKit{WorkDir: workDir, buildx: true, InEngine: says(`Driver:\s+docker`)}
	b.OnThisHost = says(`Driver:\s+remote`) && says(`Endpoint:\s+unix://.*`)
	b.oneDaemon = b.OnThisHost || says(`Driver:\s+docker-container`)
	return b, nil
}

// Build implements Builder.
func (b *BuildKit) Build(ctx context.Context, r Request) (Result, error) {
	if err := errors.Join(
		os.WriteFile(r.path(dockerfile), r.Analysis.Dockerfile, 0o600),
		// This takes the place of the context's own ignore file, which would hide included files.
		os.WriteFile(r.path(dockerfile+".dockerignore"), []byte("# The context is staged.\n"), 0o600),
	); err != nil {
		return Result{}, err
	}
	if r.Policy != nil {
		if err := os.WriteFile(r.path(dockerfile+".rego"), r.Policy, 0o600); err != nil {
			return Result{}, err
		}
	}
	if r.NoCache {
		r.Settings.CacheFrom = nil
	}
	var end logEnd
	err := b.run(ctx, r, io.MultiWriter(r.Log, &end))
	if err != nil && ctx.Err() == nil && r.Push != nil && end.blamesPush(r.Push.Repo) {
		fmt.Fprintln(r.Log, "the builder cannot push, so it exports the image to this machine: let it reach the registry, or pass --no-builder-push")
		if r.Push = nil; b.oneDaemon {
			r.NoCache, r.Pull = false, false // What it has just built is the newest in its cache.
		}
		err = b.run(ctx, r, r.Log)
	}
	if err != nil {
		return Result{}, fmt.Errorf("the build failed: %w", err)
	}
	return b.result(r)
}

func (b *BuildKit) run(ctx context.Context, r Request, log io.Writer) error {
	cmd := exec.CommandContext(ctx, "docker", b.arguments(r)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.WorkDir, log, log
	// buildx would take SOURCE_DATE_EPOCH from the environment, past the key.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SOURCE_DATE_EPOCH=") })
	cmd.Env = append(cmd.Env, "DOCKER_BUILDKIT=1", "BUILDX_NO_DEFAULT_ATTESTATIONS=1", "BUILDX_GIT_INFO=false", "BUILDX_GIT_LABELS=false")
	return proc.Run(ctx, cmd)
}

func (b *BuildKit) arguments(r Request) []string {
	args := []string{"build"}
	if b.buildx {
		args = []string{"buildx", "build"}
	}
	// Each value is joined to its flag, so that none can pass for a flag itself.
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				args = append(args, "--"+flag+"="+value)
			}
		}
	}
	addAll := func(flag string, pairs map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			add(flag, name+"="+pairs[name])
		}
	}
	add("progress", "plain")
	add("file", r.path(dockerfile))
	add("platform", r.Platform)
	add("target", r.Target)
	addAll("build-arg", r.Analysis.BuilderArgs)
	addAll("build-context", r.Contexts)
	if r.Frontend != "" && r.Analysis.BuilderArgs["BUILDKIT_SYNTAX"] == "" {
		add("build-arg", "BUILDKIT_SYNTAX="+r.Frontend)
	}
	add("secret", r.Settings.Secrets...)
	add("ssh", r.Settings.SSH...)
	add("network", r.Settings.Network)
	add("shm-size", r.Settings.ShmSize)
	add("cache-to", r.Settings.CacheTo...)
	add("cache-from", r.Settings.CacheFrom...)
	if r.NoCache {
		add("no-cache", "true")
	}
	if r.Pull {
		add("pull", "true")
	}
	if b.InEngine {
		add("tag", r.Tag)
	} else if r.Push != nil {
		add("metadata-file", r.path(metadataFile))
	}
	if b.buildx {
		add("output", b.output(r))
	}
	return append(args, r.Context)
}
