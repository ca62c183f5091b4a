package maker

import (
	"context"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func (j *job) runDockerfile(ctx context.Context) (artifact.Artifact, error) {
	var parts []artifact.Part
	for i, b := range j.Recipe.Builds {
		request, err := j.stage(ctx, b)
		if err != nil {
			return nil, err
		}
		if lost := lostInStaging(b, request.Dir); len(lost) > 0 && i == 0 {
			j.Log.Warnf("%s: the build sees the files as git would check them out, so:\n  %s", j.ID(), ui.Abridge(lost, "\n  "))
		}
		result, err := build.Result{}, build.ErrNotABundle
		if len(request.Settings.Labels)+len(request.Attest) == 0 {
			result, err = build.Assembler{}.Build(ctx, request)
		}
		if errors.Is(err, build.ErrNotABundle) {
			result, err = j.runBuildKit(ctx, b, request)
		}
		if err != nil {
			return nil, err
		}
		part, err := j.partOf(ctx, result)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return j.finish(ctx, parts...)
}

func (j *job) stage(ctx context.Context, b target.Build) (build.Request, error) {
	if lacking := b.Selections[0].Lacking; lacking != nil {
		return build.Request{}, fault.Invalid("%s", lacking[0])
	}
	request, err := j.newRequest(ctx)
	if err != nil {
		return request, err
	}
	request.Platform, request.Target, request.Analysis, request.Policy = b.Options.Platform, b.Options.Target, b.Analysis, b.Policy
	if request.Settings, err = j.Recipe.Settings(ctx); err != nil {
		return request, err
	}
	request.Attest, request.NoCache = j.Recipe.Attest, j.Fresh || request.Settings.NoCache
	if !j.Packing.Recompresses() {
		request.Compression = string(j.Packing.Compression)
	}
	return request, request.Stage(b.Selections)
}

func (j *job) runBuildKit(ctx context.Context, b target.Build, request build.Request) (build.Result, error) {
	builder, err := j.BuildKit()
	if err != nil {
		return build.Result{}, err
	}
	if request.Attest != nil { // An engine would keep the attestations to itself.
		exporting := *builder
		exporting.InEngine, builder = false, &exporting
	}
	// An engine's bases are refreshed one by one, since it may have some that no registry has.
	request.Pull = j.Fresh && !builder.InEngine
	if err := j.addBases(ctx, b, builder, &request); err != nil {
		return build.Result{}, err
	}
	for name, source := range b.Sources {
		if request.Contexts[name], err = j.checkOut(ctx, source); err != nil {
			return build.Result{}, err
		}
	}
	if request.Push, err = j.offerPush(ctx, b, builder); err != nil {
		return build.Result{}, err
	}
	result, err := builder.Build(ctx, request)
	if err != nil && builder.InEngine {
		if _, absent := j.Engine(ctx); errors.Is(absent, engine.ErrAbsent) {
			err = fmt.Errorf("%w\nno Docker engine answers: start it, or see `imgkey doctor`", err)
		}
	}
	return result, err
}

func (j *job) partOf(ctx context.Context, result build.Result) (artifact.Part, error) {
	switch {
	case result.Pushed != nil:
		return j.takePushed(ctx, *result.Pushed)
	case result.InEngine != "":
		return j.inEngine(ctx, result.InEngine)
	}
	statements, err := statementsIn(result.Attestations)
	return artifact.OnDisk{Image: result.Image, Compressed: result.Compressed, Statements: statements}, err
}

func statementsIn(attestations v1.Image) (all []artifact.Statement, err error) {
	if attestations == nil {
		return nil, nil
	}
	layers, err := attestations.Layers()
	for _, layer := range layers {
		content, err := layer.Compressed()
		if err != nil {
			return nil, err
		}
		statement, err := io.ReadAll(content)
		if content.Close(); err != nil {
			return nil, err
		}
		all = append(all, statement)
	}
	return all, err
}
