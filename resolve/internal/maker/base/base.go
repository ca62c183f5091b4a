// Package base looks at the images that builds start from. Nothing depends on finding one, since a builder may have
// mirrors and credentials that imgkey lacks.
package base

import (
	"context"
	"strings"
	"sync"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Base is one copy of an image, for one platform.
type Base struct {
	Digest  string // of its manifest, if it is a registry's copy
	DiffIDs []v1.Hash
	Blobs   []cache.Blob // one for each of DiffIDs, if it is a registry's copy
	Inherited
}

// Inherited is what a base adds to the Dockerfile that starts from it.
type Inherited struct {
	Triggers []string // its ONBUILD instructions
	Env      []string
}

// InheritedFrom reads a base's config.
func InheritedFrom(config *v1.ConfigFile) Inherited {
	return Inherited{Triggers: config.Config.OnBuild, Env: config.Config.Env}
}

// SharedWith returns how many of its layers an image starts with.
func (b Base) SharedWith(diffIDs []v1.Hash) int {
	n := 0
	for n < min(len(b.DiffIDs), len(diffIDs)) && b.DiffIDs[n] == diffIDs[n] {
		n++
	}
	return n
}

// Ref spells out a reference as Docker does: alpine is docker.io/library/alpine:latest.
func Ref(written string) cache.Ref {
	named, err := reference.ParseDockerRef(written)
	if err != nil {
		return cache.Ref{}
	}
	return cache.ParseRef(named.String())
}

// Finder is safe for concurrent use.
type Finder struct {
	Engine     func(context.Context) (*engine.Engine, error)
	Registry   *registry.Client  // nil if none may be asked
	Own        string            // the project's registry
	Registries target.Registries // where the project's images may be
	// NamedByPull reports whether the engine's image of a name has that from `imgkey pull`. It is then no base.
	NamedByPull func(name string, image engine.Details) bool
	Log         *ui.Log

	asked sync.Map // of func() *Base, by reference and platform
}

func (f *Finder) inspect(ctx context.Context, written string) (engine.Details, bool) {
	docker, err := f.Engine(ctx)
	if err != nil {
		return engine.Details{}, false
	}
	details, err := docker.Inspect(ctx, written)
	return details, err == nil
}

// InEngine returns the engine's copy, or nil.
func (f *Finder) InEngine(ctx context.Context, written string, platform v1.Platform) *Base {
	details, found := f.inspect(ctx, written)
	if !found || details.Platform.Architecture != platform.Architecture {
		return nil
	}
	return &Base{DiffIDs: details.DiffIDs, Inherited: Inherited{Triggers: details.OnBuild, Env: details.Env}}
}

// IsShadowed reports whether the engine has one of imgkey's images under the name of a base.
func (f *Finder) IsShadowed(ctx context.Context, written string) bool {
	if f.NamedByPull == nil || strings.Contains(written, "@") {
		return false
	}
	details, found := f.inspect(ctx, written)
	return found && f.NamedByPull(written, details)
}

// IsLocal reports whether a name is that of an image that was built or loaded here. A registry's image of that name
// would be a stranger's.
func (f *Finder) IsLocal(ctx context.Context, written string) bool {
	if strings.HasPrefix(written, "localhost/") {
		return true
	}
	if f.Own != "" && strings.HasPrefix(written, f.Own+"/") {
		return false
	}
	details, found := f.inspect(ctx, written)
	return found && !details.Pulled && !f.IsShadowed(ctx, written)
}

// InRegistry returns the registry's copy, or nil. It asks once, so that all builds of a run see the same.
func (f *Finder) InRegistry(ctx context.Context, written string, platform v1.Platform) *Base {
	once, _ := f.asked.LoadOrStore(written+" "+platform.String(), sync.OnceValue(func() *Base {
		if f.Registry == nil || f.IsLocal(ctx, written) {
			return nil
		}
		found, err := f.read(ctx, written, platform)
		if err != nil {
			f.Log.Debugf("cannot read the base %s: %v", written, err)
		}
		return found
	}))
	return once.(func() *Base)()
}

func (f *Finder) read(ctx context.Context, written string, platform v1.Platform) (*Base, error) {
	refs := []string{written}
	if name, ours := strings.CutPrefix(written, f.Own+"/"); ours {
		refs = f.Registries.Repos(name)
	}
	manifest, err := target.First(refs, func(ref string) (*cache.Image, error) {
		return f.Registry.GetFor(ctx, Ref(ref), platform)
	})
	if err != nil {
		return nil, err
	}
	config, err := manifest.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	return &Base{
		Digest:    manifest.Digest().String(),
		DiffIDs:   config.RootFS.DiffIDs,
		Blobs:     manifest.Layers,
		Inherited: InheritedFrom(config),
	}, nil
}

// Under returns what an image with these layers may be built on. The engine is asked too where no named base is the
// one: a script names none, and the engine builds on its own copy of a tag that has since moved.
func (f *Finder) Under(
	ctx context.Context, named []string, engineImage string, platform v1.Platform, diffIDs []v1.Hash,
) []Base {
	var bases []Base
	add := func(b *Base) {
		if b != nil {
			bases = append(bases, *b)
		}
	}
	for _, ref := range named {
		remote := f.InRegistry(ctx, ref, platform)
		if remote != nil && remote.SharedWith(diffIDs) == len(remote.DiffIDs) {
			return []Base{*remote}
		}
		add(remote)
		add(f.InEngine(ctx, ref, platform))
	}
	if engineImage == "" {
		return bases
	}
	if docker, err := f.Engine(ctx); err == nil {
		for _, ref := range docker.PulledAncestors(ctx, engineImage) {
			add(f.InRegistry(ctx, ref, platform))
			add(f.InEngine(ctx, ref, platform))
		}
	}
	return bases
}
