package resolve

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/container"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/gate"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
)

func (r *Resolver) publishes(request Request) bool { return r.online() && !request.NoPush }

// newFlow chooses the places, the maker and the gate that a request stands for.
func (r *Resolver) newFlow(ctx context.Context, request Request, targets []target.Target) flow.Flow {
	bases := r.bases()
	f := flow.Flow{
		Lookups: r.lookups(),
		Copies:  r.copies(request, targets),
		Check:   r.tester(request),
		Home:    r.machine,
		Gate:    r.gate(request),
		Jobs:    request.Jobs,
		Missed:  r.explainMiss,
		Log:     r.log,
	}
	if r.publishes(request) {
		f.Home = place.Publishing{
			Registry:  r.registryNamed(r.project.Registry),
			Publisher: r.publisher(request, bases),
			Machine:   r.machine,
		}
		f.Lookups[0] = f.Home // So that a hit gets its other tags.
	}
	if !request.NoBuild {
		f.Maker = r.maker(ctx, request, bases)
	}
	return f
}

// copies returns where an image may be taken from, to spare a build.
func (r *Resolver) copies(request Request, targets []target.Target) []flow.Source {
	sameKey := place.SameKey{
		Client:   r.registry,
		Registry: r.project.Registry,
		Index:    r.machine.Index,
		Targets:  target.Graph(targets),
	}
	switch {
	case !r.online():
		return []flow.Source{r.machine}
	case request.NoPush:
		return []flow.Source{r.machine, sameKey}
	case request.NoBuild: // A local copy may be old, so --no-build does not publish it.
		return []flow.Source{sameKey}
	default:
		return []flow.Source{sameKey, r.machine}
	}
}

func (r *Resolver) gate(request Request) gate.Gate {
	g := gate.Gate{Dir: r.machine.Dir, Log: r.log}
	if r.online() {
		g.Registry = r.registry
		g.Publishes = !request.NoPush
		g.Watches = true
		g.Timeout = cmp.Or(request.LeaseTimeout, r.leaseTimeout)
		g.Patience = time.Now().Add(request.Wait)
	}
	return g
}

// lock keeps this machine's other processes away from a target's key.
func (r *Resolver) lock(ctx context.Context, t target.Target) (unlock func(), err error) {
	return r.gate(Request{}).Lock(ctx, t)
}

func (r *Resolver) bases() *base.Finder {
	bases := &base.Finder{
		Engine:      r.machine.Connect,
		Own:         r.project.Registry,
		Registries:  r.registryNames(),
		NamedByPull: r.engine().Named,
		Log:         r.log,
	}
	if !r.offline {
		bases.Registry = r.registry
	}
	return bases
}

func (r *Resolver) publisher(request Request, bases *base.Finder) publish.Publisher {
	return publish.Publisher{
		Registry:   r.registry,
		Registries: r.registryNames(),
		Project:    r.project,
		Bases:      bases,
		Gate: gate.Gate{
			Dir:       r.machine.Dir,
			Registry:  r.registry,
			Publishes: true,
			Timeout:   cmp.Or(request.LeaseTimeout, r.leaseTimeout),
			Log:       r.log,
		},
		Dir: r.machine.Dir,
		Log: r.log,
	}
}

func (r *Resolver) tester(request Request) flow.Checker {
	return container.Tester{
		Engine: r.machine.Connect,
		Dir:    r.machine.Dir,
		Files:  r.project.Files,
		Alone:  request.Jobs <= 1,
		Log:    r.log,
	}
}

func (r *Resolver) maker(ctx context.Context, request Request, bases *base.Finder) maker.Maker {
	m := maker.Maker{
		Dir:      r.machine.Dir,
		Engine:   r.machine.Connect,
		BuildKit: sync.OnceValues(func() (*build.BuildKit, error) { return build.FindBuildKit(ctx, r.project.Root) }),
		Bases:    bases,
		Layout:   place.Store{Machine: r.machine},
		Meta:     r.project.Meta,
		Earlier: reuse.Finder{
			Registry:   r.registry,
			Registries: r.registryNames(),
			Branch:     r.project.SideBranch,
			Local:      func(t target.Target) cache.Meta { return r.machine.LatestLike(ctx, t) },
			Log:        r.log,
		},
		Timeout: request.BuildTimeout,
		Retries: build.Retries{
			Timeout:  cmp.Or(request.BuildTimeout, DefaultBuildTimeout),
			Attempts: cmp.Or(request.BuildAttempts, DefaultBuildAttempts),
			Delay:    cmp.Or(request.RetryDelay, DefaultRetryDelay),
		},
		WritesNothing: request.NoPush || r.offline,
		Alone:         request.Jobs <= 1,
		Log:           r.log,
	}
	if r.publishes(request) {
		m.Registry = r.registry
		m.BuilderPush = !request.NoBuilderPush
	}
	return m
}
