package resolve

import (
	"context"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

func (r *Resolver) newMachine(dir cachedir.Dir) place.Machine {
	m := place.Machine{
		Dir:       dir,
		Index:     index.New(dir.IndexFile(), r.log),
		Layout:    local.New(dir.Path(cachedir.Store), r.log),
		Connect:   connectOnce(),
		Downloads: place.Downloads{Client: r.registry, Dir: dir, Log: r.log},
		Begun:     lazy.Completer(r.registry, dir),
		Owner:     r.project.LocalOwner,
		Log:       r.log,
	}
	if wanted := r.project.Flags.Platforms; len(wanted) == 1 && !strings.Contains(wanted[0], ",") {
		m.Platform = wanted[0]
	}
	return m
}

// connectOnce leaves the engine alone until it is needed, which for a hit in a registry is never.
func connectOnce() func(context.Context) (*engine.Engine, error) {
	var once sync.Once
	var docker *engine.Engine
	var err error
	return func(ctx context.Context) (*engine.Engine, error) {
		once.Do(func() { docker, err = engine.Connect(ctx) })
		return docker, err
	}
}

func (r *Resolver) engine() place.Engine {
	return place.Engine{Machine: r.machine}
}

// online reports whether the project has a registry of its own, which may be asked.
func (r *Resolver) online() bool { return r.project.Registry != "" && !r.offline }

func (r *Resolver) needRegistry(what string) error {
	if r.online() {
		return nil
	}
	return fault.Invalid("%s needs a registry: set `registry` in imgkey.yaml or pass --registry, and not --offline", what)
}

// registryNames returns those that may be asked, the project's own first.
func (r *Resolver) registryNames() target.Registries {
	switch {
	case r.offline:
		return nil
	case r.online():
		return append(target.Registries{r.project.Registry}, r.project.Tiers...)
	default:
		return r.project.Tiers
	}
}

// registries returns the same as places.
func (r *Resolver) registries() []flow.Lookup {
	var registries []flow.Lookup
	for _, name := range r.registryNames() {
		registries = append(registries, r.registryNamed(name))
	}
	return registries
}

func (r *Resolver) registryNamed(name string) place.Registry {
	return place.Registry{Client: r.registry, Name: name}
}

// lookups returns where an image counts as a hit. The project's registry, if there is one, is the authority.
func (r *Resolver) lookups() []flow.Lookup {
	if r.online() {
		return r.registries()
	}
	return append([]flow.Lookup{r.machine}, r.registries()...)
}

// sources returns where an image that must exist is taken from.
func (r *Resolver) sources() []flow.Lookup { return append(r.registries(), r.machine) }

func (r *Resolver) repo(name string) published.Repo {
	return published.Repo{Client: r.registry, Name: name, Log: r.log}
}
