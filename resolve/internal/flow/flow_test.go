package flow_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// rig is a flow from this machine to a registry, both in memory.
type rig struct {
	flow.Flow
	t              *testing.T
	registry, here *flowtest.Memory
	mu             sync.Mutex
	built          []string
	failing        string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, registry: &flowtest.Memory{Shared: true}, here: &flowtest.Memory{}}
	r.Flow = flow.Flow{
		Lookups: []flow.Lookup{r.registry}, Copies: []flow.Source{r.here}, Home: r.registry, Gate: flowtest.OpenGate{},
		Maker: flowtest.MakerFunc(r.make), Missed: func(context.Context, target.Target) {}, Log: ui.New(nil, ui.Quiet),
	}
	return r
}

func (r *rig) make(_ context.Context, order flow.Order) (artifact.Artifact, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.built = append(r.built, order.Name); order.Name == r.failing || len(order.On) != len(order.Parents) {
		return nil, errors.New("the build failed")
	}
	return r.image(order.Target), nil
}

func (r *rig) image(t target.Target) artifact.Artifact {
	return flowtest.Build(r.t.TempDir(), cache.Meta{Key: t.Key}, flowtest.Files{"name": t.Name})
}

func (r *rig) seed(place flow.Place, t target.Target) {
	testbed.Must(place.Put(r.t.Context(), t, r.image(t), flow.KeepFirst))
}

// builds resolves targets, and checks what was built, in order.
func (r *rig) builds(want string, targets ...target.Target) ([]flow.Outcome, []error) {
	r.t.Helper()
	r.built = nil
	outcomes, errs := r.Resolve(r.t.Context(), targets)
	if got := strings.Join(r.built, " "); got != want {
		r.t.Errorf("built %q, want %q (%v)", got, want, errs)
	}
	return outcomes, errs
}

func named(name string, parents ...target.Target) target.Target {
	return flowtest.Target("registry.invalid/"+name, flowtest.Files{"name": name}, parents...)
}

type gateFunc func(context.Context, target.Target, flow.Turn) (func(), error)

func (g gateFunc) Enter(ctx context.Context, t target.Target, turn flow.Turn) (func(), error) {
	return g(ctx, t, turn)
}

func TestMemoryIsAPlace(t *testing.T) {
	flowtest.Suite{Place: &flowtest.Memory{}, Repo: "registry.invalid/a"}.Run(t)
	flowtest.Suite{Place: &flowtest.Memory{Shared: true}, Repo: "registry.invalid/a", Shared: true}.Run(t)
}

func TestAParentIsBuiltOnceAndOnlyForAMiss(t *testing.T) {
	r, parent := newRig(t), named("parent")
	hit, a := named("hit", parent), named("a", parent)
	r.seed(r.registry, hit)
	r.builds("", hit)
	if outcomes, _ := r.builds("parent a b", named("b", a, parent), hit); !outcomes[0].Built || outcomes[1].Built {
		t.Errorf("the outcomes are %+v", outcomes)
	}
}

func TestAFailureStopsOnlyItsChildren(t *testing.T) {
	r, parent := newRig(t), named("parent")
	r.failing = "parent"
	_, errs := r.Resolve(t.Context(), []target.Target{named("child", parent), named("other")})
	if errs[0] == nil || !strings.Contains(errs[0].Error(), "its parent parent") || errs[1] != nil || slices.Contains(r.built, "child") {
		t.Errorf("built %q, with %v", r.built, errs)
	}
}

func TestOnlyACopyOfTheKeyIsTaken(t *testing.T) {
	r, a, b := newRig(t), named("a", named("parent")), named("b")
	r.seed(r.here, a)
	testbed.Check(t, r.here.Plant(t.Context(), b.Ref, cache.Meta{Key: a.Key}, r.image(a)))
	r.builds("b", a, b)

	both := named("both")
	both.Recipe.Builds = twoPlatforms
	r.seed(r.here, both)
	r.Copies = []flow.Source{onlyWholes{r.here}}
	r.builds("both both", both)
}

var twoPlatforms = []target.Build{
	{Options: dockerctx.Options{Platform: "linux/amd64"}},
	{Options: dockerctx.Options{Platform: "linux/arm64"}},
}

// onlyWholes is a source that has no parts.
type onlyWholes struct{ flow.Source }

func (o onlyWholes) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	if t.Part != "" {
		return nil, cache.ErrNotFound
	}
	return o.Source.Get(ctx, t)
}

func TestAnImageOfSeveralPlatformsIsJoinedFromItsParts(t *testing.T) {
	r, both := newRig(t), named("both")
	both.Recipe.Builds = twoPlatforms
	r.Copies = nil
	first, _ := r.builds("both", both.Only("linux/arm64"))
	outcomes, _ := r.builds("both", both)
	testbed.Equal(t, "it counts as built", outcomes[0].Built, true)

	index := testbed.Must(testbed.Must(r.registry.Get(t.Context(), both)).Open(t.Context()))
	arm := testbed.Must(index.For("linux/arm64"))
	testbed.Equal(t, "the digest of the first part", arm.Digest().String(), first[0].Digest)
	testbed.Equal(t, "the age of the whole", index.Meta().Built, arm.Meta().Built)
}

func TestNotKnowingIsNoMiss(t *testing.T) {
	down := errors.New("down")
	for _, which := range []string{"registry", "here"} {
		r := newRig(t)
		map[string]*flowtest.Memory{"registry": r.registry, "here": r.here}[which].Fault = down
		if _, errs := r.builds("", named("a")); !errors.Is(errs[0], down) {
			t.Errorf("with %s down: %v", which, errs[0])
		}
	}
}

func TestWithNoMakerAMissIsOne(t *testing.T) {
	r := newRig(t)
	r.Maker = nil
	if _, errs := r.builds("", named("a")); !errors.Is(errs[0], fault.ErrMiss) {
		t.Error(errs[0])
	}
}

type refusing struct{ flow.Place }

func (refusing) CheckPut(context.Context, target.Target) error { return fault.Registry("denied") }

func (refusing) TakesCopy(context.Context, target.Target, artifact.Artifact) bool { return true }

func TestRightsAreCheckedBeforeAnyBuild(t *testing.T) {
	r := newRig(t)
	r.Home = refusing{r.registry}
	if _, errs := r.builds("", named("a", named("parent"))); !errors.Is(errs[0], fault.ErrRegistry) {
		t.Error(errs[0])
	}
}

func TestWhatArrivesAtTheGateIsAHit(t *testing.T) {
	r, left := newRig(t), false
	r.Gate = gateFunc(func(_ context.Context, t target.Target, _ flow.Turn) (func(), error) {
		r.seed(r.registry, t)
		return func() { left = true }, nil
	})
	if _, errs := r.builds("", named("a")); errs[0] != nil || !left {
		t.Errorf("%v; left the gate: %t", errs[0], left)
	}
}

func TestAWaitAtTheGateFreesTheSlot(t *testing.T) {
	r, done := newRig(t), make(chan struct{})
	var first sync.Once
	r.Gate = gateFunc(func(_ context.Context, _ target.Target, turn flow.Turn) (func(), error) {
		waits := false
		if first.Do(func() { waits = true }); !waits {
			return func() { close(done) }, nil
		}
		turn.Waiting()
		<-done // With the slot held, the other would never come.
		return func() {}, nil
	})
	if _, errs := r.Resolve(t.Context(), []target.Target{named("a"), named("b")}); errors.Join(errs...) != nil || len(r.built) != 2 {
		t.Errorf("built %q, with %v", r.built, errs)
	}
}

func TestForceReplacesTheChildrenTooAndTakesNoOldCopy(t *testing.T) {
	r, root := newRig(t), named("root")
	parent := named("parent", root)
	child := named("child", parent)
	before, _ := r.builds("root parent child", child)
	r.seed(r.here, parent)

	targets, outdated := flow.Force([]target.Target{parent}, []target.Target{child, named("sibling", root)})
	r.Refresh = flow.Refresh{Outdated: outdated, Since: time.Now(), Mode: flow.Replace}
	if after, _ := r.builds("parent child", targets...); after[1].Digest == before[0].Digest {
		t.Error("the child was not replaced")
	}
}

func TestATransferKeepsTheImagesKey(t *testing.T) {
	r, old, now := newRig(t), named("old"), named("now")
	r.seed(r.registry, old)
	asked := now
	asked.Ref = old.Ref
	if got, _, err := flow.Transfer(t.Context(), []flow.Source{r.registry}, r.here, asked); err != nil || got.Key != old.Key {
		t.Errorf("the key is %s (%v)", got.Key, err)
	}
	r.builds("now", now)
}
