package resolve

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/compare/cost"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// sampledBuilds is enough builds to tell which step changes often.
const sampledBuilds = 24

// Inspection is what an image costs, in time and in bytes.
type Inspection = cost.Report

// InspectedStep is an instruction that took time or space.
type InspectedStep = cost.Step

// InspectedPath is a folder or a file, with its size.
type InspectedPath = cost.Path

// InspectedPackage is an installed package, with its size.
type InspectedPackage = compare.Package

// Inspect tells why an image is large and why its build is slow. It takes the names that Compare does, and downloads
// layers only if the image has neither tables of contents nor a file list.
func (r *Resolver) Inspect(ctx context.Context, name string) (Inspection, error) {
	image, err := r.openNamed(ctx, name, "")
	if err != nil {
		return Inspection{}, err
	}
	defer image.close()

	manifest := image.manifest
	facts := cost.Facts{Meta: image.meta, Layers: manifest.Layers}
	if own := manifest.Meta(); image.whole.Children != nil && own.Key != "" {
		facts.Meta = facts.Meta.WithBuildOf(own)
	}
	reading, ctx := errgroup.WithContext(ctx)
	reading.Go(func() (err error) {
		facts.Contents, err = compare.ContentsOf(ctx, r.registry, manifest)
		return err
	})
	if manifest.Config.Repo != "" {
		facts.Builds, facts.Jobs = r.pastOf(ctx, r.repo(manifest.Config.Repo), facts.Meta)
	}
	if err := reading.Wait(); err != nil {
		return Inspection{}, err
	}

	report := cost.Of(facts)
	report.Ref = image.ref.String()
	report.Digest = image.whole.Digest().String()
	return report, nil
}

// pastOf returns some builds of an image's name and variant, and what its jobs have read. It returns neither if the
// repository cannot be listed, since a report can do without them.
func (r *Resolver) pastOf(ctx context.Context, repo published.Repo, meta cache.Meta) ([]cache.Timing, []profile.Reads) {
	tags, err := r.registry.Tags(ctx, repo.Name)
	if err != nil {
		r.log.Infof("other builds and the reads of jobs are left out: %v", err)
		return nil, nil
	}
	jobs, err := profile.All(ctx, repo, tags, meta.Variant)
	if err != nil {
		r.log.Infof("the reads of jobs are left out: %v", err)
	}

	keyTags := slices.DeleteFunc(tags, func(name string) bool {
		tag := cache.ParseTag(name)
		return tag.Kind != cache.KeyTag || cache.Tag{Kind: tag.Kind, Variant: meta.Variant, ID: tag.ID}.String() != name
	})
	// The tags are hashes, so the first are a fair sample.
	builds := make([]cache.Timing, min(len(keyTags), sampledBuilds))
	var reading errgroup.Group
	for i := range builds {
		reading.Go(func() error {
			other, err := repo.Meta(ctx, keyTags[i])
			builds[i] = other.Timing
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		r.log.Debugf("reading another build: %v", err)
	}
	return builds, jobs
}
