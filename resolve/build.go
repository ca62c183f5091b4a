package resolve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

// build makes an image, for each of its platforms.
func (x *run) build(ctx context.Context, image *project.Image) (_ *made, err error) {
	m, started := newMade(Built, cache.Meta{}), time.Now()
	x.log.Infof("%s: building", image.ID())
	log := x.log.Build(image.ID(), x.Jobs <= 1)
	defer func() {
		if log.End(err != nil); err != nil {
			m.cleanUp()
		} else {
			x.log.Infof("%s: built in %s", image.ID(), time.Since(started).Round(100*time.Millisecond))
		}
	}()
	if image.Script != nil {
		err = x.runScript(ctx, image, m, log)
	}
	for _, b := range image.Builds {
		if err = x.buildPlatform(ctx, image, b, m, log); err != nil {
			break
		}
	}
	if err == nil {
		m.meta = x.describe(ctx, image)
	}
	return m, err
}

// newRequest gives a builder a folder and a tag, both of which go when made is cleaned up.
func (x *run) newRequest(ctx context.Context, m *made, log io.Writer) (build.Request, error) {
	dir, err := x.scratchFor(m)
	request := build.Request{Dir: dir, Tag: site.BuildRepo + ":" + x.site.ID() + "-" + filepath.Base(dir), Log: log, Contexts: map[string]string{}}
	m.cleanUps = append(m.cleanUps, func() {
		if docker, err := x.site.Engine(ctx); err == nil {
			_ = docker.Remove(ctx, request.Tag) // What stays is a leaving for prune.
		}
	})
	return request, err
}

func (x *run) buildPlatform(ctx context.Context, image *project.Image, b *project.Build, m *made, log io.Writer) error {
	request, err := x.newRequest(ctx, m, log)
	if err != nil {
		return err
	}
	request.Platform, request.Target, request.Analysis = b.Platform, b.Target, b.Analysis
	request.Settings, request.NoCache = image.Settings, x.forced[image]
	if !image.Delta { // A delta is cut from the files, so their compression would be wasted.
		request.Compression = string(x.compression(image))
	}
	if err := request.Stage(b.Selections); err != nil {
		return err
	}
	result, err := build.Assembler{}.Build(ctx, request)
	if errors.Is(err, build.ErrNotABundle) {
		result, err = x.runBuildKit(ctx, image, b, request, m)
	}
	if err != nil {
		return err
	}
	if err := x.collect(ctx, image, m, result); err != nil {
		return err
	}
	return x.checkPlatform(ctx, m, b.Platform)
}

// collect adds the result for one platform to what is made.
func (x *run) collect(ctx context.Context, image *project.Image, m *made, result build.Result) error {
	switch {
	case result.Pushed != nil:
		return x.takePushed(ctx, image, m, *result.Pushed)
	case result.InEngine != "" && len(image.Builds) > 1:
		return x.addFromEngine(ctx, image, m, result.InEngine, nil)
	case result.InEngine != "":
		m.engineImage = result.InEngine
		return nil
	}
	if m.unpacked = append(m.unpacked, result.Image); result.Compressed {
		return pack.AddKnown(m.compressed, result.Image)
	}
	return nil
}

func (x *run) runBuildKit(ctx context.Context, image *project.Image, b *project.Build, request build.Request, m *made) (build.Result, error) {
	builder, err := x.buildKit()
	if err != nil {
		return build.Result{}, err
	}
	if request.Push = x.builderPush(ctx, image, builder); request.Push != nil {
		// BuildKit does not mount a base from every registry, but skips what it finds there.
		x.site.Registry.Mount(ctx, image.Ref.Repo, x.inspectBase(ctx, b, b.Analysis.Root).blobs)
	}
	request.Pull = request.NoCache
	for name, ref := range b.Bases {
		if name == b.Analysis.Frontend && ref != name {
			request.Frontend = ref
		} else if ref != name {
			request.Contexts[name] = "docker-image://" + ref
		}
		if request.Pull && x.inspectBase(ctx, b, name).onlyInEngine {
			request.Pull = false
		}
	}
	for name, parent := range b.Parents {
		var inEngine bool
		if request.Contexts[name], inEngine, err = x.parentContext(ctx, parent, builder); err != nil {
			return build.Result{}, err
		}
		request.Pull = request.Pull && !inEngine
	}
	if err := x.checkTriggers(ctx, b); err != nil {
		return build.Result{}, err
	}
	for name, source := range b.Sources {
		if request.Contexts[name], err = x.checkOut(ctx, source, m); err != nil {
			return build.Result{}, err
		}
	}
	return builder.Build(ctx, request)
}

// checkPlatform refuses the image just built, if it would be found under another platform's key.
func (x *run) checkPlatform(ctx context.Context, m *made, platform string) error {
	built, err := x.outline(ctx, m, len(m.unpacked)-1)
	if err != nil {
		return err
	}
	got := v1.Platform{OS: built.platform.OS, Architecture: built.platform.Architecture}
	if want, _ := v1.ParsePlatform(platform); want.OS != got.OS || want.Architecture != got.Architecture {
		return fmt.Errorf("the build made an image for %s, and its key is for %s: correct its last FROM, or its `platforms`", got, platform)
	}
	return nil
}
