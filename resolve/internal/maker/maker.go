// Package maker builds a target: it stages what was hashed, finds the sources and bases, and calls package build.
// It knows nothing of where the image will go.
package maker

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
)

// Maker implements flow.Maker. It is safe for concurrent use.
type Maker struct {
	Dir      cachedir.Dir
	Engine   func(context.Context) (*engine.Engine, error)
	BuildKit func() (*build.BuildKit, error)
	Bases    *base.Finder
	// Registry is where a script may push for itself, or nil. With BuilderPush, a builder outside the engine may too.
	Registry    *registry.Client
	BuilderPush bool
	// Layout is the local store, through which a builder reads a parent that is in no registry.
	Layout flow.Place
	// Record returns what the checkout has to say of an image of the target.
	Record  func(context.Context, target.Target) (cache.Meta, error)
	Retries build.Retries
	Alone   bool // no other build shares the log
	Log     *ui.Log
}

// job is one build under way.
type job struct {
	Maker
	flow.Order
	log     io.Writer
	cleanup artifact.Cleanup
	pushed  *pushed
}

// Make implements flow.Maker.
func (m Maker) Make(ctx context.Context, order flow.Order) (artifact.Artifact, error) {
	started := time.Now()
	for _, note := range order.Notes {
		m.Log.Warnf("%s", note)
	}
	m.Log.Infof("%s: building", order.ID())
	log := m.Log.Build(order.ID(), m.Alone)
	j := &job{Maker: m, Order: order, log: log}
	run := j.runDockerfile
	if order.Recipe.Script != nil {
		run = j.runScript
	}
	image, err := run(ctx)
	if log.End(err != nil); err != nil {
		j.cleanup.Run()
		return nil, err
	}
	m.Log.Infof("%s: built in %s", order.ID(), time.Since(started).Round(100*time.Millisecond))
	return image, nil
}

// newRequest gives a builder a folder and a tag, both of which go when the artifact is closed.
func (j *job) newRequest(ctx context.Context) (build.Request, error) {
	dir, err := j.Dir.NewScratch()
	if err != nil {
		return build.Request{}, err
	}
	tag := cachedir.BuildRepo + ":" + j.Dir.ID() + "-" + filepath.Base(dir.Path)
	j.cleanup.Add(dir.Remove)
	j.cleanup.Add(func() {
		if docker, err := j.Engine(ctx); err == nil {
			_ = docker.Remove(ctx, tag) // What stays is a leaving for prune.
		}
	})
	return build.Request{Dir: dir.Path, Tag: tag, Log: j.log, Contexts: map[string]string{}}, nil
}

func (j *job) inEngine(ctx context.Context, image string) (artifact.Part, error) {
	docker, err := j.Engine(ctx)
	return artifact.InEngine{Engine: docker, Image: image}, err
}

// finish gives the parts their record. It refuses one that would be found under another platform's key.
func (j *job) finish(ctx context.Context, parts ...artifact.Part) (artifact.Artifact, error) {
	var steps []string
	for i, part := range parts {
		outline, err := part.Outline(ctx)
		if err == nil && j.Recipe.Builds != nil {
			err = checkPlatform(outline.Platform, platformOf(j.Recipe.Builds[i]))
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, outline.Steps...)
	}
	meta, err := j.record(ctx, steps)
	if err != nil {
		return nil, err
	}
	built := artifact.NewBuilt(meta, parts, j.Dir, j.Packing.Compression, j.cleanup)
	if j.pushed != nil {
		return salvageable{built, j.pushed}, nil
	}
	return built, nil
}

// record shows an arg's value only if the image's own history does.
func (j *job) record(ctx context.Context, steps []string) (cache.Meta, error) {
	meta, err := j.Record(ctx, j.Target)
	meta.Built = meta.Published
	meta.Inputs = j.Inputs.SummaryShowing(func(name, value string) bool {
		return slices.ContainsFunc(steps, func(step string) bool {
			inConfig := strings.HasPrefix(step, "ENV ") || strings.HasPrefix(step, "LABEL ")
			return strings.Contains(step+" ", " "+name+"="+value+" ") || inConfig && strings.Contains(step+" ", "="+value+" ")
		})
	})
	if j.Part != "" {
		return meta, err // The record of a parent's part changes when that is joined, so there the times decide.
	}
	if len(j.On) > 0 {
		meta.Parents = map[hashing.Key]time.Time{}
	}
	for i, parent := range j.On {
		meta.Parents[j.Parents[i].Key] = parent.Meta().BuildTime()
	}
	return meta, err
}

func platformOf(b target.Build) v1.Platform {
	platform, _ := v1.ParsePlatform(b.Options.Platform) // It is normalised.
	return *platform
}

func checkPlatform(got, want v1.Platform) error {
	if got.Variant = ""; want.OS != got.OS || want.Architecture != got.Architecture {
		return fmt.Errorf("the build made an image for %s, and its key is for %s: correct its last FROM, or its `platforms`", got, want)
	}
	return nil
}
