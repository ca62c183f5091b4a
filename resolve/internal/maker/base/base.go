// Package base looks at the images that builds start from. Nothing depends on finding one, since a builder may have
// mirrors and credentials that imgkey lacks.
package base

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
)

// Base is one copy of an image, for one platform.
type Base struct {
	Digest   string // of its manifest, if it is a registry's copy
	DiffIDs  []v1.Hash
	Blobs    []cache.Blob // one for each of DiffIDs, if it is a registry's copy
	Triggers []string
}

// SharedWith returns how many of its layers an image starts with.
func (b Base) SharedWith(diffIDs []v1.Hash) (n int) {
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
	Engine   func(context.Context) (*engine.Engine, error)
	Registry *registry.Client // nil if none may be asked
	Own      string           // the project's registry
	Tiers    []string         // where else the project's images may be
	Log      *ui.Log

	asked sync.Map // of func() *Base, by reference and platform
}

// InEngine returns the engine's copy, or nil.
func (f *Finder) InEngine(ctx context.Context, written string, platform v1.Platform) *Base {
	details, found := f.inspect(ctx, written)
	if !found || details.Platform.Architecture != platform.Architecture {
		return nil
	}
	return &Base{DiffIDs: details.DiffIDs, Triggers: details.OnBuild}
}

func (f *Finder) inspect(ctx context.Context, written string) (engine.Details, bool) {
	docker, err := f.Engine(ctx)
	if err != nil {
		return engine.Details{}, false
	}
	details, err := docker.Inspect(ctx, written)
	return details, err == nil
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
	return found && !details.Pulled
}

// InRegistry returns the registry's copy, or nil. It asks once, so that all builds of a run see the same.
func (f *Finder) InRegistry(ctx context.Context, written string, platform v1.Platform) *Base {
	once, _ := f.asked.LoadOrStore(written+" "+platform.String(), sync.OnceValue(func() *Base {
		if f.Registry == nil || written == "" || f.IsLocal(ctx, written) {
			return nil
		}
		manifest, err := f.Registry.GetFor(ctx, Ref(written), platform)
		if name, ours := strings.CutPrefix(written, f.Own+"/"); ours {
			for i := 0; i < len(f.Tiers) && errors.Is(err, cache.ErrNotFound); i++ {
				manifest, err = f.Registry.GetFor(ctx, Ref(f.Tiers[i]+"/"+name), platform)
			}
		}
		var config *v1.ConfigFile
		if err == nil {
			config, err = manifest.ConfigFile(ctx)
		}
		if err != nil {
			f.Log.Debugf("cannot read the base %s: %v", written, err)
			return nil
		}
		return &Base{manifest.Digest().String(), config.RootFS.DiffIDs, manifest.Layers, config.Config.OnBuild}
	}))
	return once.(func() *Base)()
}

// Under returns what an image with these layers may be built on. The engine is asked too where the named base is not
// the one: a script names none, and the engine builds on its own copy of a tag that has since moved.
func (f *Finder) Under(ctx context.Context, named, engineImage string, platform v1.Platform, diffIDs []v1.Hash) (bases []Base) {
	add := func(b *Base) {
		if b != nil {
			bases = append(bases, *b)
		}
	}
	if named != "" {
		if add(f.InRegistry(ctx, named, platform)); bases != nil && bases[0].SharedWith(diffIDs) == len(bases[0].DiffIDs) {
			return bases
		}
		add(f.InEngine(ctx, named, platform))
	}
	if docker, err := f.Engine(ctx); err == nil && engineImage != "" {
		for _, ref := range docker.PulledAncestors(ctx, engineImage) {
			add(f.InRegistry(ctx, ref, platform))
			add(f.InEngine(ctx, ref, platform))
		}
	}
	return bases
}
