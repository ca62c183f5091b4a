package publish

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
)

// buildCacheOf returns what is to be attached to an image for later builds, or nil. One that was not built for this
// publish brings none, and so hands on the cache mounts of the image that it follows.
func (p Publisher) buildCacheOf(
	ctx context.Context, t target.Target, a artifact.Artifact, meta cache.Meta,
) *artifact.Cache {
	if left := artifact.CacheOf(a); left != nil {
		return left
	}
	_, inRegistry := artifact.Address(a)
	if t.BuildCache.Mode != target.CacheAll || t.HasParts() || inRegistry || !meta.MayBeInherited() {
		return nil
	}
	platform, err := v1.ParsePlatform(t.Platforms()[0])
	if err != nil {
		return nil
	}
	previous, err := p.Registry.GetFor(ctx, t.LatestOn(p.Project.SideBranch(ctx)), *platform)
	if err != nil || !target.OwnerOf(meta).MayBe(target.OwnerOf(previous.Meta())) {
		return nil
	}
	old, _ := p.repo(t.Ref.Repo).BuildCacheOf(ctx, previous.Digest()) // It only saves work.
	if mounts := reuse.WithoutSteps(old.Manifests); mounts != nil {
		return &artifact.Cache{Meta: old.Meta, Manifests: mounts}
	}
	return nil
}

// offerBranch offers the layers of the branch's latest image, whose steps the build may have reused. It returns that
// image, if there is one.
func (p packer) offerBranch(ctx context.Context, platform v1.Platform, options pack.Options) []*cache.Image {
	branch := p.Project.SideBranch(ctx)
	if branch == "" || p.target.Packing.Delta || !p.target.BuildCache.SharesSteps() {
		return nil
	}
	previous, err := p.wholeImage(ctx, p.target.LatestOn(branch), platform)
	if err != nil {
		return nil // Its layers are packed again.
	}
	for i, diffID := range previous.DiffIDs {
		options.Offer(diffID, previous.Image.Layers[i])
	}
	return []*cache.Image{previous.Image}
}
