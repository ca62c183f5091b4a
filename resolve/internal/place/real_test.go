//go:build testbed

package place_test

import (
	"context"
	"os"
	"testing"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
	"github.com/imgkey/imgkey/resolve/internal/place"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestTheRealRegistry(t *testing.T) { checkRegistry(t, testbed.StartRegistry(t).Host) }

func TestPodman(t *testing.T) {
	testbed.NewMachine(t).WithPodman(false).Become()
	checkEngine(t)
}

func checkEngine(t *testing.T) {
	t.Helper()
	m, docker := newMachine(t), testbed.Must(engine.Connect(t.Context()))
	m.Connect = func(context.Context) (*engine.Engine, error) { return docker, nil }
	flowtest.Suite{Place: place.Engine{Machine: m}, Repo: "localhost/engine"}.Run(t)
	flowtest.Suite{Place: m, Repo: "localhost/machine"}.Run(t)
}

func TestEachEngine(t *testing.T) {
	for name, kind := range map[string]testbed.EngineKind{"26": testbed.Docker26, "containerd": testbed.Docker26Containerd, "20.10": testbed.Docker20} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("DOCKER_HOST", testbed.StartEngine(t, kind).Host)
			checkEngine(t)
		})
	}
}
