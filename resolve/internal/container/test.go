package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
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
	// Files returns the project's root in a checkout of what is being built. It may make that in the empty folder.
	Files func(ctx context.Context, empty string) (string, error)
	Alone bool // no build shares the log
	Log   *ui.Log
}

// CanCheck implements flow.Checker.
func (r Tester) CanCheck(ctx context.Context, t target.Target) error {
	if t.Test == nil {
		return nil
	}
	_, err := r.engine(ctx)
	return err
}

func (r Tester) engine(ctx context.Context) (*engine.Engine, error) {
	docker, err := r.Engine(ctx)
	if err != nil {
		return nil, fmt.Errorf("its `test` needs an engine to run in: "+
			"start Docker or install Podman, or make the test a RUN step (%w)", err)
	}
	return docker, nil
}

// Check implements flow.Checker.
func (r Tester) Check(ctx context.Context, t target.Target, image artifact.Artifact) error {
	if t.Test == nil {
		return nil
	}
	err := r.checkEachPlatform(ctx, t, image)
	if tagged, ok := image.(artifact.Retracter); ok && err != nil {
		return errors.Join(err, tagged.Retract(context.WithoutCancel(ctx)))
	}
	return err
}

func (r Tester) checkEachPlatform(ctx context.Context, t target.Target, image artifact.Artifact) error {
	docker, err := r.engine(ctx)
	if err != nil {
		return err
	}
	if id, inEngine := artifact.EngineImage(image); inEngine {
		return r.check(ctx, docker, t, func(ref, _ string) error { return docker.Tag(ctx, id, ref) })
	}
	packed, err := image.Open(ctx)
	if err != nil {
		return err
	}
	for _, manifest := range packed.Manifests() {
		load := func(ref, dir string) error {
			return docker.Receive(ctx, cache.ParseRef(ref), manifest, dir, func(float64) {})
		}
		if err := r.check(ctx, docker, t, load); err != nil {
			return err
		}
	}
	return nil
}

// check tests one image, which load puts in the engine under a reference, with a folder to work in.
func (r Tester) check(
	ctx context.Context, docker *engine.Engine, t target.Target, load func(ref, dir string) error,
) error {
	dir, err := r.Dir.NewScratch()
	if err != nil {
		return err
	}
	defer dir.Remove()
	root, err := r.Files(ctx, dir.Path+"/checkout")
	if err != nil {
		return err
	}
	ref := r.Dir.BuildRef(dir)
	defer docker.Remove(ctx, ref) //nolint:errcheck // If it stays, prune removes it.
	if err := load(ref, dir.Path); err != nil {
		return err
	}

	failure := r.run(ctx, t, ref, root)
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	kept := cachedir.FailedRepo + "/" + t.Name + ":" + cmp.Or(t.Variant, "latest")
	previous := docker.ID(ctx, kept)
	defer docker.RemoveIfUntagged(ctx, previous)
	err = fmt.Errorf("its test failed (%s), so no tag is set or moved\n"+
		"look into it with `%s run --rm -it --entrypoint sh %s`",
		failure.Error(), dockerapi.Command(), kept)
	return errors.Join(err, docker.Tag(ctx, ref, kept))
}

func (r Tester) run(ctx context.Context, t target.Target, image, root string) error {
	args, err := testJob(t, image, root, r.Dir).Arguments(ctx)
	if err != nil {
		return err
	}
	r.Log.Infof("%s: testing", t)
	log := r.Log.Build(t.String()+" test", r.Alone)
	cmd := exec.CommandContext(ctx, dockerapi.Command(), args...)
	cmd.Stdout = log
	cmd.Stderr = log
	err = proc.Run(ctx, cmd)
	log.End(err != nil)
	return err
}

// testJob makes docker's exit code the test's own: neither an entrypoint nor a flag may stand between them. It leaves
// out the volumes and caches, which are a developer's and would hide what the image lacks.
func testJob(t target.Target, image, root string, dir cachedir.Dir) Job {
	settings := target.Run{Env: t.Run.Env, WorkDir: t.Run.WorkDir, Flags: t.Run.Flags}
	namesNetwork := slices.ContainsFunc(settings.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--net") })
	if t.Run.Network != "" && !namesNetwork {
		settings.Flags = append([]string{"--network=" + t.Run.Network}, settings.Flags...)
	}
	return Job{
		Image:    image,
		Settings: settings,
		// The first is there for a last flag of the config's that lacks its value, and would swallow the next.
		Flags:   []string{"--rm", "--detach=false", "--entrypoint=" + t.Test[0]},
		Command: t.Test[1:],
		WorkDir: root,
		Root:    root,
		Dir:     dir,
	}
}
