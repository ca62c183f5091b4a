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
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func (j *job) runDockerfile(ctx context.Context) (artifact.Artifact, error) {
	b := j.Recipe.Builds[0]
	request, err := j.stage(ctx, b)
	if err != nil {
		return nil, err
	}
	result, err := build.Assembler{}.Build(ctx, request)
	if errors.Is(err, build.ErrNotABundle) {
		return j.runBuildKit(ctx, b, request)
	}
	if err != nil {
		return nil, err
	}
	return j.finish(ctx, artifact.OnDisk{Image: result.Image})
}

func (j *job) stage(ctx context.Context, b target.Build) (build.Request, error) {
	if lacking := b.Selections[0].Lacking; lacking != nil {
		return build.Request{}, fault.Invalid("%s", lacking[0])
	}
	settings, err := j.Recipe.Settings(ctx)
	if err != nil {
		return build.Request{}, err
	}
	if j.WritesNothing {
		settings = settings.WithoutRemoteCacheTo()
	}
	request, err := j.newRequest(ctx)
	if err != nil {
		return build.Request{}, err
	}
	request.Platform = b.Options.Platform
	request.Target = b.Options.Target
	request.Analysis = b.Analysis
	request.Policy = b.Policy
	request.Settings = settings
	request.Attest = j.Recipe.Attest
	request.NoCache = settings.NoCache || j.Fresh && j.BuildCache.Mode == target.CacheOff && !j.Cold
	if j.Fresh {
		request.Settings.CacheFrom = nil
	}
	if !j.Packing.Recompresses() {
		request.Compression = string(j.Packing.Compression)
	}
	err = request.Stage(b.Selections)
	return request, err
}

func (j *job) runBuildKit(ctx context.Context, b target.Build, request build.Request) (artifact.Artifact, error) {
	builder, err := j.BuildKit()
	if err != nil {
		return nil, err
	}
	if request.Attest != nil { // An engine would keep the attestations to itself.
		builder = builder.Exporting()
	}
	if err := j.prepareRequest(ctx, b, builder, &request); err != nil {
		return nil, err
	}
	if err := j.findCaches(ctx, b); err != nil {
		return nil, err
	}
	start := j.findStart(ctx, b, j.own)
	if request.Attest == nil && j.gainsByPush(builder, start) { // Attestations must be packed here.
		request.Push, err = j.offerPush(ctx, builder, b.Analysis.Root)
		if err != nil {
			return nil, err
		}
	}
	if request.Push != nil {
		request.Compression = string(j.Packing.Compression)
	}
	limited, cancel := j.withTimeout(ctx)
	defer cancel()
	image, err := j.buildFrom(limited, start, builder, request)
	if err != nil {
		return nil, j.explainNoEngine(ctx, builder, err)
	}
	pushed := j.pushed
	left := j.leaveCache(ctx, builder, image)
	built, err := j.finish(ctx, image)
	if err != nil {
		return nil, err
	}
	built.Cache = left
	if pushed != nil {
		return salvageable{Built: built, pushed: pushed}, nil
	}
	return built, nil
}

func (j *job) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if j.Timeout == 0 {
		return ctx, func() {}
	}
	tooLong := fmt.Errorf("the build ran past its time limit of %s (--build-timeout)", j.Timeout)
	return context.WithTimeoutCause(ctx, j.Timeout, tooLong)
}

// prepareRequest adds the bases and the git sources.
func (j *job) prepareRequest(
	ctx context.Context, b target.Build, builder *build.BuildKit, request *build.Request,
) (err error) {
	// An engine's bases are refreshed one by one, since it may have some that no registry has.
	request.Pull = j.Fresh && !builder.InEngine
	if err := j.addBases(ctx, b, builder, request); err != nil {
		return err
	}
	for name, source := range b.Sources {
		request.Contexts[name], err = j.checkOut(ctx, source)
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) explainNoEngine(ctx context.Context, builder *build.BuildKit, err error) error {
	if !builder.InEngine {
		return err
	}
	if _, engineErr := j.Engine(ctx); errors.Is(engineErr, engine.ErrAbsent) {
		return fmt.Errorf("%w\nno Docker engine answers: start it, or see `imgkey doctor`", err)
	}
	return err
}

func (j *job) imageOf(ctx context.Context, result build.Result) (artifact.PlatformImage, error) {
	switch {
	case result.Pushed != nil:
		return j.takePushed(ctx, *result.Pushed)
	case result.InEngine != "":
		return j.inEngine(ctx, result.InEngine)
	}
	statements, err := statementsIn(result.Attestations)
	return artifact.OnDisk{Image: result.Image, Compressed: result.Compressed, Statements: statements}, err
}

func statementsIn(attestations v1.Image) ([]artifact.Statement, error) {
	if attestations == nil {
		return nil, nil
	}
	layers, err := attestations.Layers()
	if err != nil {
		return nil, err
	}
	var statements []artifact.Statement
	for _, layer := range layers {
		content, err := layer.Compressed()
		if err != nil {
			return nil, err
		}
		statement, err := io.ReadAll(content)
		content.Close()
		if err != nil {
			return nil, err
		}
		statements = append(statements, statement)
	}
	return statements, nil
}
