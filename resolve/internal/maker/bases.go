package maker

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
)

// chosen is the image that a name in a Dockerfile stands for.
type chosen struct {
	ref string // as docker's --build-context takes it, or a plain reference
	base.Inherited
}

// addBases tells the builder which image each name stands for, and checks the ONBUILD triggers of that same image.
func (j *job) addBases(ctx context.Context, b target.Build, builder *build.BuildKit, request *build.Request) error {
	inherited := map[string]base.Inherited{}
	j.inherited = inherited
	for name, ref := range b.Bases {
		image, err := j.chooseBase(ctx, b, builder, name, ref)
		if err != nil {
			return err
		}
		inherited[name] = image.Inherited
		switch {
		case image.ref == name:
		case name == b.Analysis.Frontend:
			request.Frontend = image.ref
		default:
			request.Contexts[name] = "docker-image://" + image.ref
		}
	}
	for name, parent := range b.Parents {
		image, err := j.lendParent(ctx, b, builder, parent)
		if err != nil {
			return err
		}
		request.Contexts[name] = image.ref
		inherited[name] = image.Inherited
	}
	for _, name := range b.Analysis.Starts {
		args, err := checkTriggers(b, name, inherited[name])
		if err != nil {
			return err
		}
		j.baseArgs = append(j.baseArgs, args...)
	}
	return nil
}

// chooseBase returns the image to build on: the engine's copy if its builder would take that, and else the registry's
// by its digest, so that a tag that moves cannot part the check from the build.
func (j *job) chooseBase(
	ctx context.Context, b target.Build, builder *build.BuildKit, name, ref string,
) (chosen, error) {
	platform := platformOfBase(b, name)
	if builder.InEngine && j.Bases.IsShadowed(ctx, ref) {
		return j.bypassEngine(ctx, ref, platform)
	}
	if builder.InEngine && j.Fresh {
		if err := j.pullAgain(ctx, ref, platform.String()); err != nil {
			return chosen{}, err
		}
	}
	if !slices.Contains(b.Analysis.Starts, name) {
		return chosen{ref: ref}, nil
	}
	if builder.InEngine {
		if local := j.Bases.InEngine(ctx, ref, platform); local != nil {
			return chosen{ref: ref, Inherited: local.Inherited}, nil
		}
	}
	remote := j.Bases.InRegistry(ctx, ref, platform)
	if remote == nil {
		return j.chooseUnreadable(ctx, builder, ref, platform)
	}
	canPin := !strings.Contains(ref, "@") && (!builder.InEngine || j.engineIsModern(ctx))
	// An older frontend knows no named contexts, and a base with no triggers leaves nothing to tell apart.
	if canPin && (b.Analysis.Frontend == "" || len(remote.Triggers) > 0) {
		ref += "@" + remote.Digest
	}
	return chosen{ref: ref, Inherited: remote.Inherited}, nil
}

// chooseUnreadable is for a base that imgkey cannot read, and that a builder might, by a mirror or credentials of its
// own. The engine shows it after a pull. Another builder shows only its log, which checkUnread goes by.
func (j *job) chooseUnreadable(
	ctx context.Context, builder *build.BuildKit, ref string, platform v1.Platform,
) (chosen, error) {
	if builder.InEngine && j.Bases.Registry != nil && !j.Bases.IsLocal(ctx, ref) {
		if err := j.pull(ctx, ref, platform.String()); err != nil {
			j.Log.Debugf("pulling the base %s: %v", ref, err) // The build will say more.
		} else if local := j.Bases.InEngine(ctx, ref, platform); local != nil {
			return chosen{ref: ref, Inherited: local.Inherited}, nil
		}
	}
	j.unreadBases = append(j.unreadBases, ref)
	return chosen{ref: ref}, nil
}

// checkUnread refuses a build that ran triggers which may be those of a base that was not read.
func (j *job) checkUnread(steps []build.Step) error {
	if j.unreadBases == nil || !slices.ContainsFunc(steps, func(step build.Step) bool { return step.Trigger }) {
		return nil
	}
	return fmt.Errorf("the build ran ONBUILD instructions, and the base %s cannot be read from this machine to check "+
		"that the key covers them: log in to its registry here", strings.Join(j.unreadBases, " or "))
}

// platformOfBase is the build's, unless the FROM names another, as for a cross-compile. A frontend runs on the builder.
func platformOfBase(b target.Build, name string) v1.Platform {
	named := b.Analysis.Platforms[name]
	if named == dockerctx.BuildersPlatform || name == b.Analysis.Frontend {
		return v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	}
	if platform, err := v1.ParsePlatform(named); err == nil && platform.Architecture != "" {
		return *platform
	}
	return platformOf(b)
}

func (j *job) engineIsModern(ctx context.Context) bool {
	docker, err := j.Engine(ctx)
	return err == nil && docker.Modern()
}

// bypassEngine takes a base from its registry, because `imgkey pull` has given its name to another image here.
func (j *job) bypassEngine(ctx context.Context, ref string, platform v1.Platform) (chosen, error) {
	remote := j.Bases.InRegistry(ctx, ref, platform)
	if remote == nil || !j.engineIsModern(ctx) {
		return chosen{}, fault.Invalid("%s is a base of this build, and in this engine it names an image that `imgkey pull` "+
			"brought: free the name with `%s rmi %[1]s`; to build on another image of the project, make it a parent "+
			"under `contexts`", ref, dockerapi.Command())
	}
	return chosen{ref: ref + "@" + remote.Digest, Inherited: remote.Inherited}, nil
}

// pullAgain gives the engine the newest copy of a base, without which a refresh would not be one.
func (j *job) pullAgain(ctx context.Context, ref, platform string) error {
	if j.Bases.Registry == nil || strings.Contains(ref, "@") || j.Bases.IsLocal(ctx, ref) {
		return nil
	}
	if err := j.pull(ctx, ref, platform); err != nil {
		return fmt.Errorf("its base %s cannot be pulled again, so it is not refreshed: %w", ref, err)
	}
	return nil
}

func (j *job) pull(ctx context.Context, ref, platform string) error {
	pull := exec.CommandContext(ctx, dockerapi.Command(), "pull", "--quiet", "--platform="+platform, "--", ref)
	pull.Stderr = j.log
	return proc.Run(ctx, pull)
}

// lendParent returns a parent in a form that the builder can read.
func (j *job) lendParent(ctx context.Context, b target.Build, builder *build.BuildKit, n int) (chosen, error) {
	parent, image := j.Parents[n], j.On[n]
	if address, inRegistry := artifact.Address(image); inRegistry {
		return asContext(address.String(), j.Bases.InRegistry(ctx, address.String(), platformOf(b))), nil
	}
	if id, inEngine := artifact.EngineImage(image); inEngine && builder.InEngine {
		return asContext(parent.Ref.String(), j.Bases.InEngine(ctx, id, platformOf(b))), nil
	}
	return j.lendFromStore(ctx, b, parent, image)
}

func asContext(ref string, found *base.Base) chosen {
	image := chosen{ref: "docker-image://" + ref}
	if found != nil {
		image.Inherited = found.Inherited
	}
	return image
}

func (j *job) lendFromStore(
	ctx context.Context, b target.Build, parent target.Target, image artifact.Artifact,
) (chosen, error) {
	stored, err := j.Layout.Put(ctx, parent.Holding(image.Meta().Key), image, flow.KeepFirst)
	if err != nil {
		return chosen{}, err
	}
	packed, err := image.Open(ctx)
	if err != nil {
		return chosen{}, err
	}
	manifest, err := packed.For(b.Options.Platform)
	if err != nil {
		return chosen{}, fault.Invalid("its parent %s: %w", parent.ID(), err)
	}
	config, err := manifest.ConfigFile(ctx)
	if err != nil {
		return chosen{}, err
	}
	ref := fmt.Sprintf("oci-layout://%s@%s", j.Dir.Path(cachedir.Store), stored.Digest)
	return chosen{ref: ref, Inherited: base.InheritedFrom(config)}, nil
}
