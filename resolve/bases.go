package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

// base is what can be learnt of an image that a build starts from. It is empty if nothing can.
type base struct {
	diffIDs      []v1.Hash
	blobs        []cache.Blob // one for each of diffIDs, if a registry has them
	triggers     []string
	onlyInEngine bool
}

// sharedWith returns how many of its layers an image starts with.
func (b base) sharedWith(diffIDs []v1.Hash) (n int) {
	for n < min(len(b.diffIDs), len(diffIDs)) && b.diffIDs[n] == diffIDs[n] {
		n++
	}
	return n
}

// baseRef spells out a reference as Docker does: alpine is docker.io/library/alpine:latest.
func baseRef(written string) cache.Ref {
	named, err := reference.ParseDockerRef(written)
	if err != nil {
		return cache.Ref{}
	}
	return cache.ParseRef(named.String())
}

// inspectBase looks once for the base or parent that a build knows by this name. Nothing depends on finding it:
// the builder may have mirrors and credentials that we do not.
func (x *run) inspectBase(ctx context.Context, b *project.Build, name string) base {
	written := b.Bases[name]
	if parent := b.Parents[name]; parent != nil {
		written = parent.Ref.String()
	}
	if written == "" {
		return base{}
	}
	once, _ := x.bases.LoadOrStore(written+" "+b.Platform, sync.OnceValue(func() base { return x.findBase(ctx, written, b.Platform) }))
	return once.(func() base)()
}

func (r *Resolver) findBase(ctx context.Context, written, platform string) (found base) {
	if docker, err := r.site.Engine(ctx); err == nil {
		if details, err := docker.Inspect(ctx, written); err == nil {
			found = base{diffIDs: details.DiffIDs, triggers: details.OnBuild, onlyInEngine: true}
			if !details.Pulled && (!r.online() || !strings.HasPrefix(written, r.project.Registry+"/")) {
				return found
			}
		}
	}
	if r.offline || strings.HasPrefix(written, "localhost/") {
		return found
	}
	want, _ := v1.ParsePlatform(platform) // It is normalised.
	manifest, err := r.site.Registry.GetFor(ctx, baseRef(written), *want)
	var config *v1.ConfigFile
	if err == nil {
		config, err = manifest.ConfigFile(ctx)
	}
	if err != nil {
		r.log.Debugf("cannot read the base %s: %v", written, err)
		return found
	}
	return base{diffIDs: config.RootFS.DiffIDs, blobs: manifest.Layers, triggers: config.Config.OnBuild}
}

// checkTriggers fails a build whose base has an ONBUILD that reads files which are not staged. The key could not
// know of them, and BuildKit would copy a folder without them in silence.
func (x *run) checkTriggers(ctx context.Context, b *project.Build) error {
	staged := map[string]bool{}
	for _, file := range b.Selections[0].Files {
		staged[file.Path] = true
	}
	for _, name := range b.Analysis.Starts {
		for _, trigger := range x.inspectBase(ctx, b, name).triggers {
			analysis, err := dockerctx.Analyze(dockerctx.Options{Dockerfile: []byte("FROM base\n" + trigger), Platform: b.Platform})
			if err != nil || len(analysis.Notes) > 0 {
				continue // What it reads depends on the base's variables, which BuildKit will expand.
			}
			read, _ := analysis.Select(b.Context) // A file that does not exist at all is BuildKit's to report.
			if i := slices.IndexFunc(read.Files, func(f dockerctx.File) bool { return !staged[f.Path] && f.Kind != dockerctx.Folder }); i >= 0 {
				return fmt.Errorf("the base %s has `ONBUILD %s`, which reads %s; that is not in the key, so it is not staged: list it under `include`",
					name, trigger, read.Files[i].Path)
			}
		}
	}
	return nil
}

// parentContext returns a resolved parent in a form that the builder can read, and whether that is the engine's.
func (x *run) parentContext(ctx context.Context, parent *project.Image, builder *build.BuildKit) (string, bool, error) {
	result, err := x.nodes[parent].resolve()
	if err != nil {
		return "", false, err
	}
	if x.online() {
		if digest, err := x.site.Registry.Head(ctx, parent.Ref.With(result.Digest)); x.mayPush() || err == nil {
			return "docker-image://" + parent.Ref.At(digest).String(), false, err
		}
	}
	if builder.InEngine && x.home(ctx, parent) == index.Engine {
		return "docker-image://" + parent.Ref.String(), true, nil
	}
	m := x.findCopy(ctx, parent, x.site.Store.Check)
	if m == nil {
		return "", false, cmp.Or(context.Cause(ctx), fmt.Errorf("its parent %s was removed meanwhile: run again", parent.ID()))
	}
	defer m.cleanUp()
	digest, err := x.store(ctx, parent, m)
	return "oci-layout://" + x.site.Path(site.Store) + "@" + digest, false, err
}
