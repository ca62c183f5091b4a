package resolve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
)

// Health is how a check of Doctor's came out.
type Health string

// The outcomes. A warning is of something that only some commands need.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Failing Health = "failed"
)

// Diagnosis is one thing that a first run needs.
type Diagnosis struct {
	Name   string `json:"name"`
	Health Health `json:"health"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

const (
	checkLimit = 5 * time.Second
	// ampleRoom holds an image of some gigabytes, both packed and not.
	ampleRoom = 10e9
)

// Doctor checks what a first run needs. It builds and publishes nothing.
func Doctor(ctx context.Context, options Options) []Diagnosis {
	options.Timeout = cmp.Or(min(options.Timeout, checkLimit/2), checkLimit/2)
	r, err := Open(ctx, options)
	if err != nil {
		return []Diagnosis{{"config", Failing, err.Error(), "correct that, and run doctor again for the rest"}}
	}
	defer r.Close()
	config, repo := r.checkConfig(ctx)
	checks := []func(context.Context) Diagnosis{r.checkGit, r.checkEngine, r.checkBuilder, r.checkDisk}
	for _, registry := range r.registryNames() {
		checks = append(checks, func(ctx context.Context) Diagnosis { return r.checkRegistry(ctx, registry, repo) })
	}
	if r.registryNames() == nil {
		checks = append(checks, func(context.Context) Diagnosis {
			return Diagnosis{"registry", Warning, "there is none, so images stay on this machine", "set `registry` in imgkey.yaml, or IMGKEY_REGISTRY"}
		})
	}
	checks = append(checks, checkLazy)
	all := make([]Diagnosis, len(checks))
	ctx, cancel := context.WithTimeoutCause(ctx, checkLimit, fmt.Errorf("there was no answer in %s", checkLimit))
	defer cancel()
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { all[i] = check(ctx) })
	}
	running.Wait()
	return append([]Diagnosis{config}, all...)
}

// checkConfig also returns the name of an image to ask the registries for.
func (r *Resolver) checkConfig(ctx context.Context) (Diagnosis, string) {
	names := r.project.KnownNames()
	name, _, _ := strings.Cut(append(names, "ci")[0], ":")
	if !r.project.Exists() {
		return Diagnosis{"config", Failing, "nothing in " + r.project.Root + " describes an image", "add a Dockerfile, or run `imgkey init --recipe ci-image`"}, name
	}
	targets, err := r.project.Targets(ctx, names...)
	if err != nil && (names != nil || r.project.Names() != nil) {
		return Diagnosis{"config", Failing, err.Error(), "correct that; `imgkey explain IMAGE` checks one image"}, name
	}
	return Diagnosis{Name: "config", Health: Healthy, Detail: fmt.Sprintf("images with a key: %d", len(targets))}, name
}

func (r *Resolver) checkGit(ctx context.Context) Diagnosis {
	switch origin := r.project.Origin(ctx); {
	case origin.Problem != nil:
		return Diagnosis{"git", Failing, origin.Problem.Error(), "install git, or make `git status` work here"}
	case origin.Commit == "":
		return Diagnosis{"git", Warning, "there is no commit, so --at and prune's keep-refs cannot work", "run `git init`, and commit"}
	case r.project.Git.IsShallow(ctx):
		return Diagnosis{"git", Warning, "the clone is shallow, so prune cannot keep what other commits need", "run `git fetch --unshallow`"}
	default:
		return Diagnosis{Name: "git", Health: Healthy, Detail: "on the branch " + origin.Branch}
	}
}

func (r *Resolver) checkEngine(ctx context.Context) Diagnosis {
	switch docker, err := r.machine.Connect(ctx); {
	case errors.Is(err, engine.ErrAbsent) && os.Getenv("BUILDKIT_HOST") != "":
		return Diagnosis{"engine", Warning, "there is none, so pull and run cannot work", "start Docker, or install Podman"}
	case err != nil:
		return Diagnosis{"engine", Failing, err.Error(), "start Docker and check that `docker info` works for this user, or install Podman"}
	case !docker.Modern():
		return Diagnosis{"engine", Warning, "it is older than Docker 23, so it has no parents, sources or locked bases", "upgrade Docker"}
	}
	return Diagnosis{Name: "engine", Health: Healthy, Detail: dockerapi.Command() + " answers"}
}

func (r *Resolver) checkBuilder(ctx context.Context) Diagnosis {
	builder, err := build.FindBuildKit(ctx, r.project.Root)
	if err != nil {
		return Diagnosis{"builder", Failing, "there is none", "install Docker with buildx or Podman, or set BUILDKIT_HOST and install buildctl"}
	}
	probe, fix := []string{"docker", "buildx", "inspect"}, "install docker-buildx, or choose a builder that runs with `docker buildx use`"
	if _, noDocker := exec.LookPath("docker"); noDocker != nil && !builder.InEngine {
		probe, fix = []string{"buildctl", "debug", "workers"}, "start buildkitd, or correct BUILDKIT_HOST"
	} else if dockerapi.Command() == dockerapi.Podman {
		probe, fix = []string{dockerapi.Podman, "info"}, "make `podman info` work for this user"
	}
	out, err := exec.CommandContext(ctx, probe[0], probe[1:]...).CombinedOutput()
	if err != nil || bytes.Contains(out, []byte("\nError:")) {
		return Diagnosis{"builder", Failing, "`" + strings.Join(probe, " ") + "` fails", fix}
	}
	return Diagnosis{Name: "builder", Health: Healthy, Detail: strings.Join(probe[:len(probe)-1], " ") + " answers"}
}

func (r *Resolver) checkDisk(context.Context) Diagnosis {
	var disk unix.Statfs_t
	if err := unix.Statfs(string(r.machine.Dir), &disk); err != nil {
		return Diagnosis{"disk", Failing, err.Error(), "choose another cache folder with --cache-dir"}
	}
	free := int64(disk.Bavail * uint64(disk.Bsize))
	found := Diagnosis{Name: "disk", Health: Healthy, Detail: ui.Size(free) + " free for " + string(r.machine.Dir)}
	if free < ampleRoom {
		found.Health, found.Fix = Warning, "make room with `imgkey prune --max-size`, or choose another disk with --cache-dir"
	}
	return found
}

func (r *Resolver) checkRegistry(ctx context.Context, name, image string) Diagnosis {
	host, _, _ := strings.Cut(name, "/")
	ref := cache.Ref{Repo: name + "/" + image, Tag: "last"}
	if _, err := r.registry.Head(ctx, ref); registry.IsDenied(err) {
		return Diagnosis{"registry", Failing, name + " refuses to be read", "run `docker login " + host + "`"}
	} else if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return Diagnosis{"registry", Failing, err.Error(), "check the name " + name + ", and that this machine reaches it"}
	}
	if name != r.project.Registry {
		return Diagnosis{Name: "registry", Health: Healthy, Detail: name + " can be read"}
	}
	if err := r.registry.CheckPush(ctx, ref.Repo); err != nil {
		return Diagnosis{"registry", Warning, name + " can be read, and not pushed to", "to publish, run `docker login " + host + "`; else pass --no-push"}
	}
	return Diagnosis{Name: "registry", Health: Healthy, Detail: name + " can be read and pushed to"}
}

func checkLazy(context.Context) Diagnosis {
	if err := lazy.Possible(); err != nil {
		return Diagnosis{"lazy start", Warning, err.Error() + ", so `run --lazy` will pull", "use sudo, on a machine that has FUSE"}
	}
	return Diagnosis{Name: "lazy start", Health: Healthy, Detail: "this is root, and FUSE is there"}
}
