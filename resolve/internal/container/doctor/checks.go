package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/mount"
)

func (d Doctor) checkConfig(ctx context.Context, names []string) Diagnosis {
	const s subject = "config"
	if !d.Project.Exists() {
		return s.failing("nothing in "+d.Project.Root+" describes an image",
			"add a Dockerfile, or run `imgkey init --recipe ci-image`")
	}
	targets, err := d.Project.Targets(ctx, names...)
	onlyScriptKnowsNames := names == nil && d.Project.Names() == nil
	if err != nil && !onlyScriptKnowsNames {
		return s.failing(err.Error(), "correct that; `imgkey explain IMAGE` checks one image")
	}
	return s.healthy(fmt.Sprintf("images with a key: %d", len(targets)))
}

func (d Doctor) checkGit(ctx context.Context) Diagnosis {
	const s subject = "git"
	switch origin := d.Project.Origin(ctx); {
	case origin.Problem != nil:
		return s.failing(origin.Problem.Error(), "install git, or make `git status` work here")
	case origin.Commit == "":
		return s.warning("there is no commit, so --at and prune's keep-refs cannot work", "run `git init`, and commit")
	case d.Project.Git.IsShallow(ctx):
		return s.warning("the clone is shallow, so prune cannot keep what other commits need", "run `git fetch --unshallow`")
	default:
		return s.healthy("on the branch " + d.Project.Branch(ctx))
	}
}

func (d Doctor) checkEngine(ctx context.Context) Diagnosis {
	const s subject = "engine"
	switch docker, err := d.Engine(ctx); {
	case errors.Is(err, engine.ErrAbsent) && os.Getenv("BUILDKIT_HOST") != "":
		return s.warning("there is none, so pull and run cannot work", "start Docker, or install Podman")
	case err != nil:
		return s.failing(err.Error(), "start Docker and check that `docker info` works for this user, or install Podman")
	case !docker.Modern():
		return s.warning("it is older than Docker 23, so it has no parents, sources or locked bases", "upgrade Docker")
	default:
		return s.healthy(dockerapi.Command() + " answers")
	}
}

func (d Doctor) checkBuilder(ctx context.Context) Diagnosis {
	const s subject = "builder"
	builder, err := build.FindBuildKit(ctx, d.Project.Root)
	if err != nil {
		return s.failing("there is none", "install Docker with buildx or Podman, or set BUILDKIT_HOST and install buildctl")
	}
	probe, fix := builder.Probe()
	out, err := exec.CommandContext(ctx, probe[0], probe[1:]...).CombinedOutput()
	if err != nil || bytes.Contains(out, []byte("\nError:")) {
		return s.failing("`"+strings.Join(probe, " ")+"` fails", fix)
	}
	return s.healthy(strings.Join(probe[:len(probe)-1], " ") + " answers")
}

// ampleRoom holds an image of some gigabytes, both packed and not.
const ampleRoom = 10e9

func (d Doctor) checkDisk(context.Context) Diagnosis {
	const s subject = "disk"
	var disk unix.Statfs_t
	if err := unix.Statfs(string(d.Dir), &disk); err != nil {
		return s.failing(err.Error(), "choose another cache folder with --cache-dir")
	}
	free := int64(disk.Bavail * uint64(disk.Bsize))
	detail := ui.Size(free) + " free for " + string(d.Dir)
	if free < ampleRoom {
		return s.warning(detail, "make room with `imgkey prune --max-size`, or choose another disk with --cache-dir")
	}
	return s.healthy(detail)
}

func (d Doctor) checkRegistry(ctx context.Context, name, image string) Diagnosis {
	const s subject = "registry"
	host, _, _ := strings.Cut(name, "/")
	ref := cache.Ref{Repo: name + "/" + image, Tag: "last"}
	_, err := d.Registry.Head(ctx, ref)
	switch {
	case registry.IsDenied(err):
		return s.failing(name+" refuses to be read", "run `docker login "+host+"`")
	case err != nil && !errors.Is(err, cache.ErrNotFound):
		return s.failing(err.Error(), "check the name "+name+", and that this machine reaches it")
	case name != d.Project.Registry:
		return s.healthy(name + " can be read")
	}
	if err := d.Registry.CheckPush(ctx, ref.Repo); err != nil {
		return s.warning(name+" can be read, and not pushed to",
			"to publish, run `docker login "+host+"`; else pass --no-push")
	}
	return s.healthy(name + " can be read and pushed to")
}

func checkLazy(ctx context.Context) Diagnosis {
	const s subject = "lazy start"
	if err := mount.Possible(true); err != nil {
		return s.warning(err.Error()+", so --lazy will pull", "use a Linux machine that has FUSE")
	}
	if mount.Possible(false) == nil {
		return s.healthy("this is root, and FUSE is there")
	}
	if err := mount.CheckSudo(ctx); err != nil {
		return s.warning("this is not root, and sudo asks for a password or refuses, so --lazy will pull", err.Error())
	}
	return s.healthy("FUSE is there, and sudo allows it: pass --sudo")
}
