package resolve

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/resolve/internal/container"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/gate"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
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
		return append([]flow.Place{place.Registry{Client: r.registry}}, r.tiers()...)
	}
	return append([]flow.Place{r.machine}, r.tiers()...)
}

// lookupsFor adds, for parts, the indexes that hold them.
func (r *Resolver) lookupsFor(request Request) []flow.Place {
	if request.OnlyPlatform == "" {
		return r.lookups()
	}
	places := []flow.Place{place.Wholes{Registry: place.Registry{Client: r.registry}}, place.Registry{Client: r.registry}}
	for _, tier := range r.tiers() {
		places = append(places, place.WholeIn{Place: tier})
	}
	return places
}

func (r *Resolver) tiers() (places []flow.Place) {
	for _, name := range r.tierNames() {
		places = append(places, place.Tier{Registry: place.Registry{Client: r.registry}, Name: name})
	}
	return places
}

func (r *Resolver) tierNames() []string {
	if r.offline {
		return nil
	}
	return r.project.Tiers
}

// registryNames returns those that may be asked, the project's own first.
func (r *Resolver) registryNames() []string {
	if r.online() {
		return append([]string{r.project.Registry}, r.tierNames()...)
	}
	return r.tierNames()
}

// sources returns where an image that must exist is taken from.
func (r *Resolver) sources() []flow.Source { return append(r.registries(), r.machine) }

func (r *Resolver) registries() (sources []flow.Source) {
	if r.online() {
		sources = append(sources, place.Registry{Client: r.registry})
	}
	for _, tier := range r.tiers() {
		sources = append(sources, tier)
	}
	return sources
}

func (r *Resolver) bases() *base.Finder {
	bases := &base.Finder{Engine: r.machine.Connect, Own: r.project.Registry, Tiers: r.tierNames(), Log: r.log}
	if !r.offline {
		bases.Registry = r.registry
	}
	return bases
}

func (r *Resolver) gate() gate.Gate { return gate.Gate{Dir: r.machine.Dir, Log: r.log} }

// newFlow chooses the places, the maker and the gate that a request stands for.
func (r *Resolver) newFlow(ctx context.Context, request Request, targets []target.Target) flow.Flow {
	publishes, bases, g := r.online() && !request.NoPush, r.bases(), r.gate()
	f := flow.Flow{Lookups: r.lookupsFor(request), Home: r.machine, Copies: []flow.Source{r.machine}, Jobs: request.Jobs, Missed: r.explainMiss, Log: r.log}
	if r.online() {
		g.Registry, g.Publishes, g.Timeout, g.Patience = r.registry, publishes, request.LeaseTimeout, time.Now().Add(request.Wait)
		f.Copies = append(f.Copies, r.twins(targets))
	}
	if publishes {
		publisher := r.publisher(bases)
		publisher.LeaseTimeout, publisher.Refreshing = request.LeaseTimeout, request.MaxAge != 0
		f.Home = place.Publishing{Registry: place.Registry{Client: r.registry}, Publisher: publisher, Machine: *r.machine}
		f.Lookups[slices.Index(f.Lookups, flow.Place(place.Registry{Client: r.registry}))] = f.Home
		f.Copies = []flow.Source{r.twins(targets), r.parts()}
		if !request.NoBuild { // What only this machine has may be any age, so it takes the same leave as a build.
			f.Copies = append(f.Copies, r.machine)
		}
	}
	if f.Gate = g; !request.NoBuild {
		m := r.newMaker(ctx, request, bases)
		m.BuilderPush = publishes && !request.NoBuilderPush
		if f.Maker = m; r.online() {
			f.Maker = place.Completing{Maker: m, Parts: r.parts(), Dir: r.machine.Dir, Oldest: request.oldest()}
		}
	}
	f.Check = r.tester(request)
	return f
}

func (r *Resolver) publisher(bases *base.Finder) publish.Publisher {
	return publish.Publisher{Registry: r.registry, Checkout: r.project, Bases: bases, Tiers: r.tierNames(), Dir: r.machine.Dir, Log: r.log}
}

func (r *Resolver) tester(request Request) flow.Checker {
	return container.Tester{
		Engine: r.machine.Connect, Dir: r.machine.Dir, Root: r.project.Root, Alone: request.Jobs <= 1, Log: r.log,
	}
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
