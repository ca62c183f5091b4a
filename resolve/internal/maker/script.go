package maker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
)

// inputsRemedy is for a script that needs a file which its copy lacks.
const inputsRemedy = "list that under `inputs` in imgkey.yaml or in the action, or pass --input"

// runScript builds with the project's own script, in a copy of its inputs.
func (j *job) runScript(ctx context.Context) (artifact.Artifact, error) {
	request, err := j.newRequest(ctx)
	if err != nil {
		return nil, err
	}
	before, err := j.published(ctx)
	if err != nil {
		return nil, err
	}
	result, err := j.scriptBuilder(ctx, request.Dir).Build(ctx, request)
	if errors.Is(err, build.ErrNoImage) {
		return j.adoptPushed(ctx, before)
	}
	if err != nil {
		return nil, errors.Join(j.explainFailure(ctx, err), j.retractPushed(ctx, before))
	}
	image, err := j.inEngine(ctx, result.InEngine)
	if err != nil {
		return nil, err
	}
	built, err := j.finish(ctx, image)
	if err != nil {
		return nil, err
	}
	pushed, err := j.pushedByScript(ctx, before)
	if err != nil || pushed == nil {
		return built, nil //nolint:nilerr // The publish says what is wrong with the registry.
	}
	return alsoPushed{Built: built, retraction: j.retraction(pushed, before)}, nil
}

func (j *job) explainFailure(ctx context.Context, err error) error {
	script := j.Recipe.Script
	switch {
	case ctx.Err() != nil || !errors.Is(err, build.ErrScriptFailed):
		return err
	case !script.Known:
		return fault.Invalid("the script does not know the image %q: it knows %s", j.ID(), strings.Join(script.Names, ", "))
	default:
		return fmt.Errorf("%w\nit runs in a copy that holds only its inputs: if it needs another file, %s", err, inputsRemedy)
	}
}

func (j *job) scriptBuilder(ctx context.Context, dir string) build.Builder {
	script := j.Recipe.Script
	shown, _ := filepath.Rel(script.Root, script.Path) // Both are in one tree.
	builder := build.Script{
		Shown:   shown,
		Name:    j.ID(),
		Ref:     j.scriptRef().String(),
		Retries: j.Retries,
		Prepare: func(attempt int) (build.Workspace, error) {
			os.RemoveAll(filepath.Join(dir, strconv.Itoa(attempt-1))) // What is left goes with dir.
			return j.newWorkspace(ctx, filepath.Join(dir, strconv.Itoa(attempt)))
		},
	}
	if !script.Known {
		builder.Retries.Attempts = 1
	}
	if docker, err := j.Engine(ctx); err == nil {
		builder.Engine = docker
	}
	return builder
}

// newWorkspace makes the copy for one attempt.
func (j *job) newWorkspace(ctx context.Context, root string) (build.Workspace, error) {
	copied, err := copyForScript(ctx, j.Recipe.Script, root)
	if err != nil {
		return build.Workspace{}, err
	}
	env := copied.environ(os.Environ())
	if os.Getenv("DOCKER_IMAGE") == j.Ref.String() { // The action sets it, as the tree-hash step does.
		env = append(env, "DOCKER_IMAGE="+j.scriptRef().String())
	}
	var output complaints
	return build.Workspace{
		Path: copied.copyOf(copied.Path),
		Dir:  copied.copyOf(copied.Folder),
		Env:  env,
		Log:  io.MultiWriter(j.log, &output),
		Check: func() error {
			wanted := copied.wanted(output.lines)
			if wanted == nil {
				return nil
			}
			return fault.Invalid("the script looked for %s, which is not in its key, and so not in the copy that it runs in: %s",
				ui.Abridge(wanted, ", "), inputsRemedy)
		},
	}, nil
}

// scriptRef returns what the script is to call its image. A build that publishes nothing gets a name that no registry
// has, so that the script cannot publish either.
func (j *job) scriptRef() cache.Ref {
	if j.WritesNothing && !strings.HasPrefix(j.Ref.Repo, "localhost/") {
		return cache.Ref{Repo: "localhost:0/" + j.Name, Tag: j.Ref.Tag}
	}
	return j.Ref
}
