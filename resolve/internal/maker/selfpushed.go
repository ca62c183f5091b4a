package maker

import (
	"context"
	"errors"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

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

// pushedByScript returns the image that the script has put under the reference, or nil.
func (j *job) pushedByScript(ctx context.Context, before v1.Hash) (*cache.Image, error) {
	now, err := j.published(ctx)
	if err != nil || now == (v1.Hash{}) {
		return nil, err
	}
	image, err := j.Registry.Get(ctx, j.Ref.At(now))
	if err != nil {
		return nil, err
	}
	// A run that was killed may have pushed the same, under a key's tag. It then has no record yet.
	isKeyTag := cache.ParseTag(j.Ref.Tag).Kind == cache.KeyTag
	if image.Meta().Key != "" || now == before && !isKeyTag {
		return nil, nil
	}
	return image, nil
}

// adoptPushed returns the image of a script that has left none in the engine.
func (j *job) adoptPushed(ctx context.Context, before v1.Hash) (artifact.Artifact, error) {
	image, err := j.pushedByScript(ctx, before)
	if err != nil {
		return nil, err
	}
	if image == nil {
		return nil, fmt.Errorf("%w as %s: it must pass its arguments on to `docker build`, and build for this name",
			build.ErrNoImage, j.scriptRef())
	}
	j.Log.Infof("%s: the script has pushed the image by itself", j.ID())
	meta, err := j.meta(ctx, nil)
	if err != nil {
		return nil, err
	}
	j.cleanup.Run()
	return selfPushed{Packed: artifact.Unrecorded(image, meta), retraction: j.retraction(image, before)}, nil
}

// retractPushed takes back what a script has pushed before it failed.
func (j *job) retractPushed(ctx context.Context, before v1.Hash) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	image, err := j.pushedByScript(ctx, before)
	if err != nil || image == nil || image.Digest() == before {
		return err
	}
	return j.retraction(image, before).Retract(ctx)
}

// selfPushed is an image that its script has tagged in the registry.
type selfPushed struct {
	artifact.Packed
	retraction
}

// alsoPushed is the same, of which the engine has a copy.
type alsoPushed struct {
	*artifact.Built
	retraction
}

// retraction implements artifact.Retracter.
type retraction struct {
	repo        published.Repo
	tag         string
	now, before v1.Hash
}

func (j *job) retraction(pushed *cache.Image, before v1.Hash) retraction {
	return retraction{repo: j.repo(), tag: j.Ref.Tag, now: pushed.Digest(), before: before}
}

func (r retraction) Retract(ctx context.Context) error {
	return r.repo.Retract(ctx, r.tag, r.now, r.before)
}
