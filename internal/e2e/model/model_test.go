//go:build testbed

// Package model_test runs random sequences of real commands, by two projects on two machines that share their
// registries, and after each command checks what no sequence may break.
package model_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	// sequenceLength is counted in steps.
	sequenceLength = 14
	// sequencesPerFault is how many tries the model gets to find a fault that was put back.
	sequencesPerFault = 12
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// These images are assembled with no engine, which makes a command take some tens of milliseconds.
func TestSequences(t *testing.T) {
	t.Parallel()
	for seed := range uint64(sequences) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			testbed.Check(t, newWorld(t, testbed.Binary(), seed, false).run(sequenceLength))
		})
	}
}

// These are built by BuildKit, and have a test and a child.
func TestSequencesWithEngines(t *testing.T) {
	t.Parallel()
	for seed := range uint64(sequencesWithEngines) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			testbed.Check(t, newWorld(t, testbed.Binary(), seed, true).run(lengthWithEngines))
		})
	}
}

// fault is a mistake that imgkey has had, as an edit of today's source.
type fault struct {
	file, right, wrong string
	found              string // in the model's complaint
}

func TestTheModelFindsFaultsThatArePutBack(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{
		"a rollback goes back one index": {
			file:  "resolve/internal/place/published/builds.go",
			right: "return startOfLastRefresh(indexes), nil",
			wrong: "return previous, nil",
			found: "the rollback gave",
		},
		"prune asks only its own shell": {
			file:  "resolve/internal/prune/needs.go",
			right: "range p.Plainer()",
			wrong: "range p.Plainer()[:0]",
			found: "a clean checkout needs",
		},
		"a hit leaves last alone": {
			file:  "resolve/internal/place/publish/hit.go",
			right: "return repo.AddTags(ctx, image, []string{ref.Tag})",
			wrong: "return nil",
			found: "last is behind",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			binary := f.build(t)
			for seed := range uint64(sequencesPerFault) {
				if err := newWorld(t, binary, seed, false).run(sequenceLength); err != nil {
					if !strings.Contains(err.Error(), f.found) {
						t.Errorf("it found another fault: %v", err)
					}
					return
				}
			}
			t.Error("no sequence found it")
		})
	}
}

// build returns an imgkey that has the fault.
func (f fault) build(t *testing.T) string {
	t.Helper()
	original := filepath.Join(testbed.Root(), f.file)
	source := testbed.Read(t, original)
	if strings.Count(source, f.right) != 1 {
		t.Fatalf("%s no longer has %q: put the fault back in another way", f.file, f.right)
	}
	dir := t.TempDir()
	overlay := map[string]map[string]string{"Replace": {original: dir + "/faulty.go"}}
	testbed.Write(t, dir, testbed.Files{
		"faulty.go":    strings.Replace(source, f.right, f.wrong, 1),
		"overlay.json": string(testbed.Must(json.Marshal(overlay))),
	})
	testbed.Developer(t, testbed.Root()).Output("go", "build", "-overlay", dir+"/overlay.json", "-o", dir+"/imgkey", "./cmd/imgkey")
	return dir + "/imgkey"
}
