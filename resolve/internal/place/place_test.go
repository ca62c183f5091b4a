package place_test

import (
	"context"
	"testing"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
)

var quiet = ui.New(nil, ui.Quiet)

func newMachine(t *testing.T) place.Machine {
	t.Helper()
	dir := cachedir.Dir(t.TempDir())
	return place.Machine{
		Dir:       dir,
		Index:     index.New(dir.IndexFile(), quiet),
		Layout:    local.New(dir.Path(cachedir.Store), quiet),
		Downloads: place.Downloads{Dir: dir, Log: quiet},
		Log:       quiet,
		Connect:   func(context.Context) (*engine.Engine, error) { return nil, engine.ErrAbsent },
		Owner:     func(context.Context) string { return "project" },
	}
}

func checkRegistry(t *testing.T, host string) {
	t.Helper()
	client, m := registry.New(registry.Options{Host: host, Log: quiet}), newMachine(t)
	publisher := publish.Publisher{
		Registry: client,
		Project:  flowtest.Project{},
		Bases:    &base.Finder{Engine: m.Connect},
		Dir:      m.Dir,
		Log:      quiet,
	}
	reader := place.Registry{Client: client, Name: host}
	flowtest.Suite{
		Place:   place.Publishing{Registry: reader, Publisher: publisher, Machine: m},
		Repo:    host + "/ci",
		Shared:  true,
		Readers: []flow.Lookup{reader},
	}.Run(t)
}

func TestTheStore(t *testing.T) {
	flowtest.Suite{Place: place.Store{Machine: newMachine(t)}, Repo: "localhost/ci"}.Run(t)
}

func TestAMachineWithNoEngine(t *testing.T) {
	flowtest.Suite{Place: newMachine(t), Repo: "localhost/ci"}.Run(t)
}

func TestARegistryInMemory(t *testing.T) { checkRegistry(t, flowtest.StartRegistry(t)) }
