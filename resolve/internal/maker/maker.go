// Package maker builds a target of one platform: it stages what was hashed, finds the sources and bases, and calls
// package build. It knows nothing of where the image will go.
package maker

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Maker implements flow.Maker. It is safe for concurrent use.
type Maker struct {
	Dir      cachedir.Dir
	Engine   func(context.Context) (*engine.Engine, error)
	BuildKit func() (*build.BuildKit, error)
	Bases    *base.Finder
	// Registry is where a script may push for itself, and with BuilderPush a builder outside the engine too.
	// It is nil for a build that publishes nothing.
	Registry    *registry.Client
	BuilderPush bool
	// WritesNothing keeps a script, and a cache that the user has named, away from all registries too.
	WritesNothing bool
	// Layout is the local store, through which a builder reads a parent that is in no registry.
	Layout flow.Place
	// Meta returns what the checkout has to say of an image of the target.
	Meta    func(context.Context, target.Target) (cache.Meta, error)
	Earlier reuse.Finder
	Retries build.Retries
	// Timeout bounds a Dockerfile's build, unless it is zero.
	Timeout time.Duration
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
	started time.Time

	// The rest is of a build by BuildKit.
	own         cache.Meta // what the checkout says of the image
	inherited   map[string]base.Inherited
	unreadBases []string
	caches      dockerctx.Caches
	sharesCache bool // its build cache goes to the registry
	start       reuse.Start
	request     build.Request
	mounts      *mounts
	unfinished  bool // it has saved its mounts with no image

	// These are for the image's record.
	baseArgs   []string
	steps      []build.Step
	oldestStep time.Time
}

// Make implements flow.Maker.
func (m Maker) Make(ctx context.Context, order flow.Order) (artifact.Artifact, error) {
	started := time.Now()
	if err := order.Recipe.CheckModes(ctx); err != nil {
		return nil, err
	}
	for _, note := range order.Notes {
		m.Log.Warnf("%s", note)
	}
	m.Log.Infof("%s: building", order.Target)
	log := m.Log.Build(order.String(), m.Alone)
	j := &job{Maker: m, Order: order, log: log, started: started}

	run := j.runDockerfile
	if order.Recipe.Script != nil {
		run = j.runScript
	}
	image, err := run(ctx)
	log.End(err != nil)
	if err != nil {
		j.cleanup.Run()
		return nil, err
	}
	took := time.Since(started).Round(100 * time.Millisecond)
	m.Log.Infof("%s: built in %s%s", order.Target, took, reusedSteps(image.Meta()))
	return image, nil
}

func reusedSteps(meta cache.Meta) string {
	reused, all := meta.Timing.Reused()
	if reused == 0 {
		return ""
	}
	return fmt.Sprintf(", with %d of %d steps reused", reused, all)
}

func (j *job) repo() published.Repo {
	return published.Repo{Client: j.Registry, Name: j.Ref.Repo, Log: j.Log}
}

// newRequest gives a builder a folder and a tag, both of which go when the artifact is closed.
func (j *job) newRequest(ctx context.Context) (build.Request, error) {
	dir, err := j.Dir.NewScratch()
	if err != nil {
		return build.Request{}, err
	}
	tag := j.Dir.BuildRef(dir)
	j.cleanup.Add(dir.Remove)
	j.cleanup.Add(func() {
		if docker, err := j.Engine(ctx); err == nil {
			_ = docker.Remove(ctx, tag) // If it stays, prune removes it.
		}
	})
	return build.Request{Dir: dir.Path, Tag: tag, Log: j.log, Contexts: map[string]string{}}, nil
}

func (j *job) inEngine(ctx context.Context, image string) (artifact.PlatformImage, error) {
	docker, err := j.Engine(ctx)
	return artifact.InEngine{Engine: docker, Image: image}, err
}

// finish gives an image its record. It refuses one that would be found under another platform's key.
func (j *job) finish(ctx context.Context, image artifact.PlatformImage) (*artifact.Built, error) {
	outline, err := image.Outline(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range j.Recipe.Builds {
		if err := checkPlatform(outline.Platform, platformOf(b)); err != nil {
			return nil, err
		}
	}
	meta, err := j.meta(ctx, outline.Steps)
	if err != nil {
		return nil, err
	}
	return &artifact.Built{
		Record:      meta,
		Content:     image,
		Dir:         j.Dir,
		Compression: j.Packing.Compression,
		Cleanup:     j.cleanup,
	}, nil
}

// meta returns the new image's record. That shows an arg's value only if the image's own history does.
func (j *job) meta(ctx context.Context, history []artifact.Step) (cache.Meta, error) {
	meta, err := j.Meta(ctx, j.Target)
	if err != nil {
		return cache.Meta{}, err
	}
	meta.Built = meta.Published
	meta.BaseArgs = j.baseArgs
	meta.Refreshed = j.start.Refreshed
	meta.Timing = j.timing(history)
	if j.oldestStep.Before(j.started) {
		meta.OldestStep = j.oldestStep
	}
	meta.Inputs = j.Inputs.SummaryShowing(func(name, value string) bool {
		return slices.ContainsFunc(history, func(step artifact.Step) bool { return showsArg(step.Command, name, value) })
	})
	if len(j.On) > 0 {
		meta.Parents = map[hashing.Key]time.Time{}
	}
	for _, parent := range j.On {
		maps.Copy(meta.Parents, parent.Meta().Parents)
	}
	for i, parent := range j.On {
		meta.Parents[j.Parents[i].Key] = parent.Meta().BuildTime()
	}
	return meta, nil
}

func showsArg(step, name, value string) bool {
	inConfig := strings.HasPrefix(step, "ENV ") || strings.HasPrefix(step, "LABEL ")
	step += " "
	return strings.Contains(step, " "+name+"="+value+" ") || inConfig && strings.Contains(step, "="+value+" ")
}

func platformOf(b target.Build) v1.Platform {
	platform, _ := v1.ParsePlatform(b.Options.Platform) // It is normalised.
	return *platform
}

func checkPlatform(got, want v1.Platform) error {
	if got.OS == want.OS && got.Architecture == want.Architecture {
		return nil
	}
	got.Variant = ""
	return fmt.Errorf("the build made an image for %s, and its key is for %s: correct its last FROM, or its `platforms`",
		got, want)
}
