package lockfile

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/imgkey/imgkey/internal/fault"
)

// stored pins the format. Its values are those that YAML would take for numbers or comments.
const stored = banner + `version: 1
hour: 2024.01.02.05
bases:
  base:1: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
sources:
  audio:
    git: ../audio
    ref: '#12'
    commit: "1111111111111111111111111111111111111111"
  torch:
    git: ../torch
    ref: "2.10"
    commit: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    version: "2.10"
`

func parse(t *testing.T, text string) *Lock {
	t.Helper()
	lock, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return lock
}

func TestFormat(t *testing.T) {
	text, err := parse(t, stored).Text()
	if diff := cmp.Diff(stored, string(text)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestDamageIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "[]", stored + "<<<<<<< HEAD\n", strings.Replace(stored, "version: 1", "version: 2", 1),
		strings.Replace(stored, "commit: b", "commit: --", 1), strings.Replace(stored, "sha256:a", "sha256:", 1),
	} {
		if _, err := Parse([]byte(text)); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "imgkey lock") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestChanges(t *testing.T) {
	next := parse(t, strings.NewReplacer("2024", "2025", "audio:", "vision:", "bbb", "ccc").Replace(stored))
	want := []string{"source torch: 2.10@bbbbbbbbbbbb → 2.10@cccccccccccc", "source vision added: #12@111111111111", "source audio removed"}
	if diff := cmp.Diff(want, next.Changes(parse(t, stored))); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{stored, "version: 1", "version: 1\nsources: {a: ~}", "version: &v 1\nhour: *v"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		lock, err := Parse(text)
		if err != nil {
			if !errors.Is(err, fault.ErrInvalid) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		if text, err = lock.Text(); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(lock, parse(t, string(text)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("written and read again, it differs:\n%s", diff)
		}
	})
}
