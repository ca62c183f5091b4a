package resolve

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/base"
	"github.com/imgkey/imgkey/resolve/internal/cachedir"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/gate"
	"github.com/imgkey/imgkey/resolve/internal/maker"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/publish"
	"github.com/imgkey/imgkey/resolve/internal/target"
)

func (r *Resolver) newMachine(dir cachedir.Dir) *place.Machine {
	m := &place.Machine{
		Dir: dir, Index: index.New(dir.IndexFile(), r.log), Layout: local.New(dir.Path(cachedir.Store), r.log), Connect: connectOnce(),
		Downloads: place.Downloads{Client: r.registry, Dir: dir, Log: r.log}, Owner: r.project.LocalOwner, Log: r.log,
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

// lookups returns where an image counts as a hit. A registry, if there is one, is the authority.
func (r *Resolver) lookups() []flow.Place {
	if r.online() {
		return []flow.Place{place.Registry{Client: r.registry}}
	}
	return []flow.Place{r.machine}
}

// sources returns where an image that must exist is taken from.
func (r *Resolver) sources() []flow.Source { return append(r.registries(), r.machine) }

func (r *Resolver) registries() (sources []flow.Source) {
	if r.online() {
		sources = append(sources, place.Registry{Client: r.registry})
	}
	return sources
}

func (r *Resolver) bases() *base.Finder {
	bases := &base.Finder{Engine: r.machine.Connect, Own: r.project.Registry, Log: r.log}
	if !r.offline {
		bases.Registry = r.registry
	}
	return bases
}

func (r *Resolver) gate() gate.Gate { return gate.Gate{Dir: r.machine.Dir, Log: r.log} }

// newFlow chooses the places, the maker and the gate that a request stands for.
func (r *Resolver) newFlow(ctx context.Context, request Request, targets []target.Target) flow.Flow {
	publishes, bases, g := r.online() && !request.NoPush, r.bases(), r.gate()
	f := flow.Flow{Lookups: r.lookups(), Home: r.machine, Copies: []flow.Source{r.machine}, Jobs: request.Jobs, Missed: r.explainMiss, Log: r.log}
	if r.online() {
		g.Registry, g.Publishes, g.Timeout, g.Patience = r.registry, publishes, request.LeaseTimeout, time.Now().Add(request.Wait)
		f.Copies = append(f.Copies, r.twins(targets))
	}
	if publishes {
		publisher := publish.Publisher{Registry: r.registry, Checkout: r.project, Bases: bases, Dir: r.machine.Dir, Log: r.log, LeaseTimeout: request.LeaseTimeout}
		f.Home = place.Publishing{Registry: place.Registry{Client: r.registry}, Publisher: publisher, Machine: *r.machine}
		f.Lookups[0], f.Copies = f.Home, []flow.Source{r.twins(targets), r.parts()}
		if !request.NoBuild { // What only this machine has may be any age, so it takes the same leave as a build.
			f.Copies = append(f.Copies, r.machine)
		}
	}
	if f.Gate = g; !request.NoBuild {
		m := r.newMaker(ctx, request, bases)
		m.BuilderPush = publishes && !request.NoBuilderPush
		if f.Maker = m; r.online() {
			f.Maker = place.Completing{Maker: m, Parts: r.parts(), Dir: r.machine.Dir}
		}
	}
	if request.OnlyPlatform != "" {
		f.Lookups = append([]flow.Place{place.Wholes{Place: place.Registry{Client: r.registry}}}, f.Lookups...)
	}
	return f
}

func (r *Resolver) twins(targets []target.Target) place.Twins {
	twins := place.Twins{Client: r.registry, Registry: r.project.Registry, Index: r.machine.Index, Siblings: map[hashing.Key][]cache.Ref{}}
	for _, t := range target.WithAncestors(targets) {
		twins.Siblings[t.Key] = append(twins.Siblings[t.Key], t.Ref)
	}
	return twins
}

func (r *Resolver) newMaker(ctx context.Context, request Request, bases *base.Finder) maker.Maker {
	m := maker.Maker{
		Dir: r.machine.Dir, Engine: r.machine.Connect, Bases: bases, Layout: place.Store{Machine: *r.machine}, Record: r.project.Record,
		BuildKit: sync.OnceValues(func() (*build.BuildKit, error) { return build.FindBuildKit(ctx, r.project.Root) }),
		Retries: build.Retries{
			Timeout: cmp.Or(request.BuildTimeout, DefaultBuildTimeout), Attempts: cmp.Or(request.BuildAttempts, DefaultBuildAttempts),
			Delay: cmp.Or(request.RetryDelay, DefaultRetryDelay),
		},
		Alone: request.Jobs <= 1, Log: r.log,
	}
	if r.online() {
		m.Registry = r.registry
	}
	return m
}
