package maker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// runScript builds with the project's own script, in the real checkout and one at a time.
func (j *job) runScript(ctx context.Context) (artifact.Artifact, error) {
	script, folder := j.Recipe.Script, j.Recipe.Folder
	if script.Path == "" {
		return nil, fault.Invalid("a script builds from the checkout, not from --at: check that revision out, or pass --no-build")
	}
	unlock, err := scratch.Lock(ctx, j.Dir.Path(cachedir.Locks, "script-"+hashing.Key(hashing.Text(folder)).Short()), func() {
		j.Log.Infof("%s: waiting for another script that is running in %s", j.ID(), folder)
	})
	if err != nil {
		return nil, err
	}
	defer unlock()
	request, err := j.newRequest(ctx)
	if err != nil {
		return nil, err
	}
	builder, err := j.scriptBuilder(ctx, filepath.Base(request.Dir))
	if err != nil {
		return nil, err
	}
	before, err := j.published(ctx)
	if err != nil {
		return nil, err
	}
	result, err := builder.Build(ctx, request)
	leftNone := errors.Is(err, build.ErrNoImage)
	if err != nil && !leftNone && !script.Known && ctx.Err() == nil {
		return nil, fault.Invalid("the script does not know the image %q: it knows %s", j.ID(), strings.Join(script.Names, ", "))
	} else if err != nil && !leftNone {
		return nil, err
	}
	if changes, err := script.Changes(ctx); err != nil {
		return nil, err
	} else if len(changes) > 0 {
		return nil, fmt.Errorf("its inputs changed while the script ran (%s), so the image is not its key's: run again once they are at rest", strings.Join(changes, ", "))
	}
	if leftNone {
		return j.adoptPushed(ctx, before)
	}
	image, err := j.inEngine(ctx, result.InEngine)
	if err != nil {
		return nil, err
	}
	return j.finish(ctx, image)
}

func (j *job) scriptBuilder(ctx context.Context, id string) (build.Builder, error) {
	script, folder := j.Recipe.Script, j.Recipe.Folder
	before, err := dockerctx.Walk(dockerctx.WorkTree(folder), ".")
	if err != nil {
		return nil, err
	}
	restore, err := keepContents(folder, script.Overwrites)
	builder := build.Script{
		Path: script.Path, Dir: folder, Name: j.ID(), Ref: j.scriptRef().String(), Retries: j.Retries,
		Tidy: func() error {
			return errors.Join(j.tidy(context.WithoutCancel(ctx), before, j.Dir.Path(cachedir.Dropped, id)), restore())
		},
	}
	if !script.Known {
		builder.Retries.Attempts = 1
	}
	if docker, err := j.Engine(ctx); err == nil {
		builder.Engine = docker
	}
	return builder, err
}

// scriptRef returns what the script is to call its image. A build that publishes nothing gets a name that no registry
// has, so that the script cannot publish either.
func (j *job) scriptRef() cache.Ref {
	if j.WritesNothing && !strings.HasPrefix(j.Ref.Repo, "localhost/") {
		return cache.Ref{Repo: "localhost:0/" + j.Name, Tag: j.Ref.Tag}
	}
	return j.Ref
}

// published returns the digest that the registry has under the reference, or the zero hash.
func (j *job) published(ctx context.Context) (v1.Hash, error) {
	if j.Registry == nil {
		return v1.Hash{}, nil
	}
	digest, err := j.Registry.Head(ctx, j.Ref)
	if errors.Is(err, cache.ErrNotFound) {
		return v1.Hash{}, nil
	}
	return digest, err
}

// adoptPushed returns the image that the script has pushed by itself, if it has.
func (j *job) adoptPushed(ctx context.Context, before v1.Hash) (artifact.Artifact, error) {
	now, err := j.published(ctx)
	if err != nil {
		return nil, err
	}
	if now == before || now == (v1.Hash{}) {
		return nil, fmt.Errorf("%w as %s: it must pass its arguments on to `docker build`, and build for this name",
			build.ErrNoImage, j.scriptRef())
	}
	j.Log.Infof("%s: the script has pushed the image by itself", j.ID())
	image, err := j.Registry.Get(ctx, j.Ref.At(now))
	if err != nil {
		return nil, err
	}
	meta, err := j.meta(ctx, nil)
	if err != nil {
		return nil, err
	}
	j.cleanup.Run()
	return selfPushed{Packed: artifact.Unrecorded(image, meta), repo: j.repo(), tag: j.Ref.Tag, now: now, before: before}, nil
}

// selfPushed is an image that its script has tagged in the registry.
type selfPushed struct {
	artifact.Packed
	repo        published.Repo
	tag         string
	now, before v1.Hash
}

// Retract implements artifact.Retracter.
func (s selfPushed) Retract(ctx context.Context) error {
	return s.repo.Retract(ctx, s.tag, s.now, s.before)
}
