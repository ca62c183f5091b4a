package maker

import (
	"context"
	"fmt"
	"io"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

func (j *job) line(ctx context.Context) published.Line {
	return published.Line{
		Variant:  j.Variant,
		Platform: j.Recipe.Builds[0].Options.Platform,
		Branch:   j.Earlier.Branch(ctx),
	}
}

func (j *job) buildCache(entries []*cache.Image) published.BuildCache {
	meta := cache.Meta{
		Variant:   j.Variant,
		Source:    j.own.Source,
		Project:   j.own.Project,
		Home:      j.own.Home,
		Published: time.Now(),
		Refreshed: j.start.Refreshed,
	}
	return published.BuildCache{Meta: meta, Manifests: entries}
}

func (j *job) inputs(ctx context.Context) reuse.Inputs {
	b := j.Recipe.Builds[0]
	return reuse.Inputs{Build: b, Outside: func(name string) string {
		if n, isParent := b.Parents[name]; isParent {
			return fmt.Sprint(j.Parents[n].Key, j.On[n].Meta().BuildTime().UnixMicro())
		}
		if ref, isBase := b.Bases[name]; isBase {
			if found := j.Bases.InRegistry(ctx, ref, platformOf(b)); found != nil {
				return found.Digest
			}
		}
		return b.Sources[name].Commit
	}}
}

// leaveCache packs what later builds can use beside the image: its cache mounts, its earlier stages, and for a delta
// its layers as they were built. It returns nil if there is nothing.
func (j *job) leaveCache(ctx context.Context, builder *build.BuildKit, image artifact.PlatformImage) *artifact.Cache {
	if !j.sharesCache {
		return nil
	}
	entries := j.mounts.entries()
	stages := j.caches.Stages
	if j.Packing.Delta {
		b := j.Recipe.Builds[0]
		stages = append(stages, dockerctx.Stage{Base: b.Analysis.Root, Build: b.Options})
	}
	for _, stage := range stages {
		if builder.IsPodman() {
			break
		}
		entry, err := j.stageEntry(ctx, builder, stage, image)
		if err != nil {
			j.Log.Warnf("%s: the stage %q is not kept for later builds: %v", j.Target, stage.Name, err)
			continue
		}
		entries = append(entries, entry)
	}
	if entries == nil {
		return nil
	}
	saved := j.buildCache(entries)
	left := &artifact.Cache{Meta: saved.Meta, Manifests: saved.Manifests}
	j.cleanup.Add(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveLimit)
		defer cancel()
		if !left.Published { // Its test or its publish has failed.
			j.mounts.keepUnfinished(ctx)
		} else if j.unfinished || j.start.HasUnfinished() {
			j.repo().DropUnfinished(ctx, j.line(ctx))
		}
	})
	return left
}

// stageEntry takes a stage with no name for the image itself.
func (j *job) stageEntry(
	ctx context.Context, builder *build.BuildKit, stage dockerctx.Stage, final artifact.PlatformImage,
) (*cache.Image, error) {
	inputs := j.inputs(ctx).Of(stage.Build)
	if unchanged := j.start.UnchangedStage(stage.Name, inputs); unchanged != nil {
		return unchanged, nil
	}
	request, err := j.newRequest(ctx)
	if err != nil {
		return nil, err
	}
	image := final
	if stage.Name != "" {
		j.Log.Infof("%s: keeping the stage %s for later builds", j.Target, stage.Name)
		image, err = j.exportStage(ctx, builder, stage, request)
		if err != nil {
			return nil, err
		}
	}
	options := pack.Options{Dir: request.Dir, Compression: j.Packing.Compression, Known: map[v1.Hash]cache.Blob{}}
	if err := j.offerKnownLayers(ctx, stage, image, options); err != nil {
		return nil, err
	}
	packed, err := artifact.PackAsBuilt(ctx, image, options)
	if err != nil {
		return nil, err
	}
	return reuse.AsStage(reuse.Completed(ctx, packed, j.start.Images()), stage.Name, inputs), nil
}

// exportStage builds a stage as an image of its own. The builder has just run or found all of its steps.
func (j *job) exportStage(
	ctx context.Context, builder *build.BuildKit, stage dockerctx.Stage, own build.Request,
) (artifact.PlatformImage, error) {
	request := j.request
	request.Dir = own.Dir
	request.Tag = own.Tag
	request.Target = stage.Name
	request.Log = io.Discard
	request.Compression = string(j.Packing.Compression)
	request.Attest = nil
	request.Pull = false
	request.NoCache = false
	request.Settings.Uncached = nil
	request.Settings.CacheTo = nil
	request.Settings.Labels = nil
	var err error
	request.Push, err = j.offerPush(ctx, builder, stage.Base)
	if err != nil {
		return nil, err
	}
	result, err := builder.Build(ctx, request)
	if err != nil {
		return nil, err
	}
	return j.imageOf(ctx, result)
}

// offerKnownLayers spares the packing of the layers that a stage has from its base, or from an earlier build.
func (j *job) offerKnownLayers(
	ctx context.Context, stage dockerctx.Stage, image artifact.PlatformImage, options pack.Options,
) error {
	outline, err := image.Outline(ctx)
	if err != nil {
		return err
	}
	inEngine, _ := image.(artifact.InEngine)
	named := j.RefsOf(j.Recipe.Builds[0], stage.Base)
	for _, base := range j.Bases.Under(ctx, named, inEngine.Image, outline.Platform, outline.DiffIDs) {
		for i, blob := range base.Blobs {
			options.Offer(base.DiffIDs[i], blob)
		}
	}
	for _, earlier := range j.start.Images() {
		_, _ = artifact.Manifest{Image: earlier}.Read(ctx, options, true) // One that cannot be read offers nothing.
	}
	return nil
}

// findCaches finds out what the build will leave for others, if anything.
func (j *job) findCaches(ctx context.Context, b target.Build) (err error) {
	j.own, err = j.Meta(ctx, j.Target)
	if err != nil {
		return err
	}
	j.sharesCache = j.Registry != nil && j.BuildCache.SharesSteps() && j.own.MayBeInherited() && !j.Cold
	if j.BuildCache.Mode == target.CacheAll {
		j.caches, err = dockerctx.FindCaches(b.Options)
	}
	return err
}
