package maker

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"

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

// addBases tells the builder which image each name stands for, and checks the ONBUILD triggers of that same image.
func (j *job) addBases(ctx context.Context, b target.Build, builder *build.BuildKit, request *build.Request) error {
	triggers := map[string][]string{}
	for name, ref := range b.Bases {
		if j.Fresh && builder.InEngine {
			j.pullAgain(ctx, ref, b.Options.Platform)
		}
		if slices.Contains(b.Analysis.Starts, name) {
			ref, triggers[name] = j.chooseBase(ctx, b, builder, ref)
		}
		if name == b.Analysis.Frontend && ref != name {
			request.Frontend = ref
		} else if ref != name {
			request.Contexts[name] = "docker-image://" + ref
		}
	}
	for name, parent := range b.Parents {
		var err error
		if request.Contexts[name], triggers[name], err = j.lendParent(ctx, b, builder, parent); err != nil {
			return err
		}
	}
	for _, name := range b.Analysis.Starts {
		for _, trigger := range triggers[name] {
			if why := whyNotKeyed(b, trigger); why != "" {
				return fmt.Errorf("the base %s has `ONBUILD %s`, which reads %s", name, trigger, why)
			}
		}
	}
	return nil
}

func (j *job) pullAgain(ctx context.Context, ref, platform string) {
	if j.Bases.Registry == nil || strings.Contains(ref, "@") || j.Bases.IsLocal(ctx, ref) {
		return
	}
	pull := exec.CommandContext(ctx, dockerapi.Command(), "pull", "--quiet", "--platform="+platform, "--", ref)
	pull.Stderr = j.log
	if err := proc.Run(ctx, pull); err != nil && ctx.Err() == nil {
		j.Log.Warnf("%s: the base %s cannot be pulled again, so the build may use an old copy", j.ID(), ref)
	}
}

// chooseBase returns the reference to build on: the engine's copy if its builder would take that, and else the
// registry's by its digest, so that a tag that moves cannot part the check from the build.
func (j *job) chooseBase(ctx context.Context, b target.Build, builder *build.BuildKit, ref string) (string, []string) {
	pins := !strings.Contains(ref, "@")
	if builder.InEngine {
		if local := j.Bases.InEngine(ctx, ref, platformOf(b)); local != nil {
			return ref, local.Triggers
		}
		docker, err := j.Engine(ctx)
		pins = pins && err == nil && docker.Modern()
	}
	remote := j.Bases.InRegistry(ctx, ref, platformOf(b))
	if remote == nil {
		return ref, nil
	}
	// An older frontend knows no named contexts, and a base with no triggers leaves nothing to tell apart.
	if pins && (b.Analysis.Frontend == "" || len(remote.Triggers) > 0) {
		ref += "@" + remote.Digest
	}
	return ref, remote.Triggers
}

// lendParent returns a parent in a form that the builder can read, and its triggers.
func (j *job) lendParent(ctx context.Context, b target.Build, builder *build.BuildKit, n int) (string, []string, error) {
	parent, image := j.Parents[n], j.On[n]
	var found *base.Base
	var lent string
	if address, inRegistry := artifact.Address(image); inRegistry {
		lent, found = address.String(), j.Bases.InRegistry(ctx, address.String(), platformOf(b))
	} else if id, inEngine := artifact.EngineImage(image); inEngine && builder.InEngine {
		lent, found = parent.Ref.String(), j.Bases.InEngine(ctx, id, platformOf(b))
	} else {
		return j.lendFromStore(ctx, b, parent, image)
	}
	if found == nil {
		found = &base.Base{}
	}
	return "docker-image://" + lent, found.Triggers, nil
}

func (j *job) lendFromStore(ctx context.Context, b target.Build, parent target.Target, image artifact.Artifact) (string, []string, error) {
	stored, err := j.Layout.Put(ctx, parent.Holding(image.Meta().Key), image, flow.KeepFirst)
	if err != nil {
		return "", nil, err
	}
	packed, err := image.Open(ctx)
	if err == nil {
		packed, err = packed.For(b.Options.Platform)
	}
	if err != nil {
		return "", nil, fault.Invalid("its parent %s: %w", parent.ID(), err)
	}
	config, err := packed.ConfigFile(ctx)
	if err != nil {
		return "", nil, err
	}
	return "oci-layout://" + j.Dir.Path(cachedir.Store) + "@" + stored.Digest, config.Config.OnBuild, nil
}

// whyNotKeyed says what a base's trigger reads that the builder does not get, or nothing. The key could not know of
// it, and BuildKit would go on without it in silence.
func whyNotKeyed(b target.Build, trigger string) string {
	analyze := func(dockerfile []byte) (*dockerctx.Analysis, error) {
		options := b.Options
		options.Target, options.Dockerfile = "", slices.Concat(dockerfile, []byte("\nFROM trigger.invalid/base\n"+trigger))
		return dockerctx.Analyze(options)
	}
	whole, err := analyze(b.Options.Dockerfile)
	if err != nil {
		return "" // BuildKit says what is wrong with it.
	}
	if staged, err := analyze(b.Analysis.Dockerfile); err != nil || !reflect.DeepEqual(whole.Instructions, staged.Instructions) ||
		slices.ContainsFunc(whole.Contexts, func(name string) bool { return !slices.Contains(b.Analysis.Contexts, name) }) {
		return "a stage or context that is not in the key: read it in the Dockerfile too, as with `RUN --mount=from=NAME,target=/mnt true`"
	}
	if slices.ContainsFunc(whole.Notes, func(note string) bool { return !slices.Contains(b.Analysis.Notes, note) }) {
		return "" // What it reads depends on the base's variables, which BuildKit will expand.
	}
	staged := map[string]bool{}
	for _, file := range b.Selections[0].Files {
		staged[file.Path] = true
	}
	read, _ := whole.Select(b.Contexts[0]) // A file that does not exist at all is BuildKit's to report.
	if i := slices.IndexFunc(read.Files, func(f dockerctx.File) bool { return !staged[f.Path] && f.Kind != dockerctx.Folder }); i >= 0 {
		return read.Files[i].Path + "; that is not in the key, so it is not staged: list it under `include`"
	}
	return ""
}
