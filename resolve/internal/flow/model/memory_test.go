package model_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
	"github.com/imgkey/imgkey/resolve/internal/prune"
)

// inMemory runs the real flow, publisher and rule of ownership on places in memory, with no git.
type inMemory struct {
	t        *testing.T
	address  string
	dir      string
	client   *registry.Client
	machines map[string]*flowtest.Memory
	// misfiles puts back the fault of the first release, whose pull filed an image under the checkout's key.
	misfiles bool
}

var quiet = ui.New(nil, ui.Quiet)

func newInMemory(t *testing.T, misfiles bool) func([]*checkout) world {
	t.Helper()
	return func([]*checkout) world {
		host := flowtest.StartRegistry(t)
		return &inMemory{t, host, t.TempDir(), registry.New(registry.Options{Host: host, Log: quiet}), map[string]*flowtest.Memory{"laptop": {}, "runner": {}}, misfiles}
	}
}

func (w *inMemory) host() string                { return w.address }
func (w *inMemory) sync(*checkout, bool)        {}
func (w *inMemory) key(c *checkout) hashing.Key { return w.target(c, "main").Key }

func (w *inMemory) target(c *checkout, registry string) target.Target {
	t := flowtest.Target(w.address+"/"+registry+"/ci", c.files)
	t.Packing.Delta = true
	return t
}

func answers(c *checkout) flowtest.Checkout {
	origin := target.Origin{Owner: target.Owner{Repository: "repo", Folder: c.project}, Mainline: c.branch == "main"}
	return flowtest.Checkout{From: origin, Clean: maps.Equal(c.files, c.committed), Tags: []string{c.project + "-" + c.branch}}
}

// publishing is a registry without the care for what it fails to take.
type publishing struct {
	place.Registry
	publish.Publisher
}

func (p publishing) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	return p.Publisher.Put(ctx, t, a, mode)
}

func (w *inMemory) resolve(c *checkout, o options) string {
	t, here, remote := w.target(c, o.registry), w.machines[c.machine], place.Registry{Client: w.client}
	f := flow.Flow{
		Lookups: []flow.Place{remote}, Copies: []flow.Source{here}, Home: here, Gate: flowtest.OpenGate{}, Check: checker{w.t},
		Missed: func(context.Context, target.Target) {}, Log: quiet,
		Maker: flowtest.MakerFunc(func(ctx context.Context, order flow.Order) (artifact.Artifact, error) {
			return flowtest.Build(w.dir, testbed.Must(answers(c).Record(ctx, order.Target)), c.files), nil
		}),
	}
	if o.offline {
		f.Lookups[0] = here
	} else if !o.noPush {
		f.Home = publishing{remote, w.publisher(c)}
		f.Lookups[0] = f.Home
	}
	if o.tiered && !o.offline {
		f.Lookups = append(f.Lookups, place.Tier{Registry: remote, Name: w.address + "/main"})
	}
	if o.ages {
		never := func(context.Context, artifact.Artifact) (time.Time, error) { return time.Time{}, nil }
		_, outdated, err := flow.Ageing{Lookups: f.Lookups, Oldest: time.Now(), Restored: never}.Outdate(w.t.Context(), []target.Target{t}, nil)
		testbed.Check(w.t, err)
		f.Refresh = flow.Refresh{Outdated: outdated, Since: time.Now(), Mode: flow.Replace}
	}
	if o.force {
		f.Refresh = flow.Refresh{Outdated: map[cache.Ref]string{t.Ref: flow.Any}, Since: time.Now(), Mode: flow.Replace}
	}
	outcomes, errs := f.Resolve(w.t.Context(), []target.Target{t})
	if errors.Is(errs[0], errBroken) {
		return ""
	}
	testbed.Check(w.t, errs[0])
	return outcomes[0].Ref.String()
}

var errBroken = errors.New("its test failed")

type checker struct{ t *testing.T }

func (checker) CanCheck(context.Context, target.Target) error { return nil }

func (c checker) Check(_ context.Context, _ target.Target, image artifact.Artifact) error {
	if strings.Contains(flowtest.FilesOf(c.t, image)["code"], broken) {
		return errBroken
	}
	return nil
}

func (w *inMemory) publisher(c *checkout) publish.Publisher {
	bases := &base.Finder{Engine: func(context.Context) (*engine.Engine, error) { return nil, engine.ErrAbsent }}
	return publish.Publisher{Registry: w.client, Checkout: answers(c), Bases: bases, Dir: cachedir.Dir(w.dir), Log: quiet}
}

func (w *inMemory) rollback(c *checkout) {
	_, _ = w.publisher(c).Rollback(w.t.Context(), w.target(c, "main"), nil) // There is often nothing to go back to.
}

func (w *inMemory) promote(c *checkout) {
	if image, err := (place.Registry{Client: w.client}).Get(w.t.Context(), w.target(c, "main")); err == nil {
		testbed.Must(w.publisher(c).Promote(w.t.Context(), w.target(c, "other"), image, flow.Replace))
	}
}

func (w *inMemory) pull(c *checkout, ref string) {
	ctx, t, here := w.t.Context(), w.target(c, "main"), w.machines[c.machine]
	if ref != "" {
		t.Ref = cache.ParseRef(ref)
	}
	sources := []flow.Source{place.Registry{Client: w.client}, here}
	if image, err := flow.Get(ctx, sources, t); err == nil && w.misfiles {
		meta := image.Meta()
		meta.Key = t.Key
		testbed.Check(w.t, here.Plant(ctx, t.Ref, meta, image))
	} else if err == nil {
		_, _, err = flow.Transfer(ctx, sources, here, t)
		testbed.Check(w.t, err)
	}
}

func (w *inMemory) carry(from, to *checkout) {
	sources := []flow.Source{place.Registry{Client: w.client}, w.machines[from.machine]}
	if _, _, err := flow.Transfer(w.t.Context(), sources, w.machines[to.machine], w.target(from, "main")); !errors.Is(err, cache.ErrNotFound) {
		testbed.Check(w.t, err)
	}
}

func (w *inMemory) prune(c *checkout) {
	ctx, t := w.t.Context(), w.target(c, "main")
	title := prune.Title{Owner: answers(c).From.Owner, Contested: func(string) bool { return true }}
	for _, tag := range testbed.Must(w.client.Tags(ctx, t.Ref.Repo)) {
		if meta := testbed.Must(publish.Recorded(ctx, w.client, t.Ref.With(tag))); meta.Key != "" && meta.Key != t.Key && title.Covers("ci", meta) {
			testbed.Check(w.t, remote.Delete(testbed.Must(name.NewTag(t.Ref.With(tag).String()))))
		}
	}
}

func TestSequencesInMemory(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			testbed.Check(t, newModel(t, seed, newInMemory(t, false)).run(16))
		})
	}
}

func TestTheModelFindsThePullThatMisfiles(t *testing.T) {
	for seed := range uint64(200) {
		if err := newModel(t, seed, newInMemory(t, true)).run(16); err != nil {
			if !strings.Contains(err.Error(), "and its key") {
				t.Errorf("it found another fault: %v", err)
			}
			return
		}
	}
	t.Error("no sequence found it")
}
