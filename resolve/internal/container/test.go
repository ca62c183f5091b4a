package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Tester implements flow.Checker, with a target's `test`. It is safe for concurrent use.
type Tester struct {
	Engine func(context.Context) (*engine.Engine, error)
	Dir    cachedir.Dir
	Root   string // of the project
	Alone  bool   // no build shares the log
	Log    *ui.Log
}

// CanCheck implements flow.Checker.
func (r Tester) CanCheck(ctx context.Context, t target.Target) error {
	if t.Test == nil {
		return nil
	}
	if _, err := r.Engine(ctx); err != nil {
		return fmt.Errorf("its `test` needs an engine to run in: start Docker or install Podman, or make the test a RUN step (%w)", err)
	}
	return nil
}

// Check implements flow.Checker. It runs the test on each platform, but for one that was published as a part and has
// passed there.
func (r Tester) Check(ctx context.Context, t target.Target, image artifact.Artifact) error {
	if t.Test == nil {
		return nil
	}
	parts, err := artifact.PartsOf(ctx, image)
	for n := 0; n < len(parts) && err == nil; n++ {
		published, packed := parts[n].(artifact.Manifest)
		if !packed || len(parts) == 1 || published.Config.Repo != t.Ref.Repo || published.Meta().Built.IsZero() || published.Meta().Variant != t.Variant {
			if err = r.CanCheck(ctx, t); err == nil {
				err = r.checkPart(ctx, t, image, parts[n], n)
			}
		}
	}
	if tagged, ok := image.(artifact.Retracter); ok && err != nil {
		return errors.Join(err, tagged.Retract(context.WithoutCancel(ctx)))
	}
	return err
}

func (r Tester) checkPart(ctx context.Context, t target.Target, image artifact.Artifact, part artifact.Part, n int) error {
	docker, _ := r.Engine(ctx) // It has just answered.
	dir, err := r.Dir.NewScratch()
	if err != nil {
		return err
	}
	defer dir.Remove()
	ref := cache.Ref{Repo: cachedir.BuildRepo, Tag: r.Dir.ID() + "-" + filepath.Base(dir.Path)}
	defer docker.Remove(ctx, ref.String()) //nolint:errcheck // What stays is a leaving for prune.
	if inEngine, ok := part.(artifact.InEngine); ok {
		err = docker.Tag(ctx, inEngine.Image, ref.String())
	} else if packed, problem := image.Open(ctx); problem != nil {
		err = problem
	} else {
		err = docker.Receive(ctx, ref, packed.Manifests()[n], dir.Path)
	}
	if err != nil {
		return err
	}
	if err = r.run(ctx, t, ref); err == nil || ctx.Err() != nil {
		return err
	}
	kept := cachedir.FailedRepo + "/" + t.Name + ":" + cmp.Or(t.Variant, "latest")
	defer docker.RemoveIfUntagged(ctx, docker.ID(ctx, kept))
	return errors.Join(fmt.Errorf("its test failed (%s), so no tag is set or moved\nlook into it with `%s run --rm -it %s sh`", err.Error(), dockerapi.Command(), kept),
		docker.Tag(ctx, ref.String(), kept))
}

// run leaves out the volumes and caches, which are a developer's and would hide what the image lacks.
func (r Tester) run(ctx context.Context, t target.Target, image cache.Ref) error {
	settings := target.Run{Env: t.Run.Env, WorkDir: t.Run.WorkDir, Flags: t.Run.Flags}
	if network := t.Run.Network; network != "" && !strings.Contains(strings.Join(settings.Flags, " "), "--net") {
		settings.Flags = append([]string{"--network=" + network}, settings.Flags...)
	}
	args, err := Job{Image: image.String(), Settings: settings, Command: t.Test, WorkDir: r.Root, Root: r.Root, Dir: r.Dir}.Arguments(ctx)
	if err != nil {
		return err
	}
	r.Log.Infof("%s: testing", t.ID())
	cmd, log := exec.CommandContext(ctx, dockerapi.Command(), args...), r.Log.Build(t.ID()+" test", r.Alone)
	cmd.Stdout, cmd.Stderr = log, log
	err = proc.Run(ctx, cmd)
	log.End(err != nil)
	return err
}
