package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/imgkey/imgkey/internal/proc"
)

// BuildKit builds through the docker command, on the buildx builder that the user has chosen.
type BuildKit struct { //nolint:revive // It is the product's name.
	// WorkDir is what relative paths in the Settings start from.
	WorkDir string
	// InEngine is true of the engine's own builder, which sees the engine's images and leaves its result there.
	InEngine bool
	buildx   bool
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
	inEngine := regexp.MustCompile(`(?m)^Driver:\s+docker\s*$`).Match(described)
	return &BuildKit{WorkDir: workDir, InEngine: inEngine, buildx: true}, nil
}

// Build implements Builder.
func (b *BuildKit) Build(ctx context.Context, r Request) (Result, error) {
	dockerfile := filepath.Join(r.Dir, "Dockerfile")
	if err := errors.Join(
		os.WriteFile(dockerfile, r.Analysis.Dockerfile, 0o600),
		// This takes the place of the context's own ignore file, which would hide included files.
		os.WriteFile(dockerfile+".dockerignore", []byte("# The context is staged.\n"), 0o600),
	); err != nil {
		return Result{}, err
	}
	cmd := exec.CommandContext(ctx, "docker", b.arguments(r, dockerfile)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.WorkDir, r.Log, r.Log
	// buildx would take SOURCE_DATE_EPOCH from the environment, past the key.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SOURCE_DATE_EPOCH=") })
	cmd.Env = append(cmd.Env, "DOCKER_BUILDKIT=1", "BUILDX_NO_DEFAULT_ATTESTATIONS=1", "BUILDX_GIT_INFO=false", "BUILDX_GIT_LABELS=false")
	if err := proc.Run(ctx, cmd); err != nil {
		return Result{}, fmt.Errorf("the build failed: %w", err)
	}
	if b.InEngine {
		return Result{InEngine: r.Tag}, nil
	}
	image, err := exported(filepath.Join(r.Dir, "out"))
	return Result{Image: image, Compressed: r.Compression != ""}, err
}

func (b *BuildKit) arguments(r Request, dockerfile string) []string {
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
	add("file", dockerfile)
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
	if r.NoCache {
		add("no-cache", "true")
	} else {
		add("cache-from", r.Settings.CacheFrom...)
	}
	if r.Pull {
		add("pull", "true")
	}
	if b.InEngine {
		add("tag", r.Tag)
	} else {
		dest := strings.ReplaceAll(filepath.Join(r.Dir, "out"), `"`, `""`)
		add("output", "type=oci,tar=false,compression="+cmp.Or(r.Compression, "uncompressed")+`,"dest=`+dest+`"`)
	}
	return append(args, r.Context)
}

// exported opens the one image of an OCI layout, which may sit in an index of its own.
func exported(dir string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	for err == nil {
		var manifest *v1.IndexManifest
		if manifest, err = index.IndexManifest(); err != nil || len(manifest.Manifests) == 0 {
			break
		}
		first := manifest.Manifests[0]
		if first.MediaType.IsImage() {
			return index.Image(first.Digest)
		}
		index, err = index.ImageIndex(first.Digest)
	}
	return nil, errors.Join(errors.New("the builder exported no image"), err)
}
