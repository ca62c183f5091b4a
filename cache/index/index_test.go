package index

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

func entry(n int) Entry {
	return Entry{Place: Store, Ref: fmt.Sprint("localhost/ci:", n), Meta: cache.Meta{Key: hashing.Key(fmt.Sprint("sha256:", n))}}
}

func filled(t *testing.T, n int) (*Index, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	x := New(filepath.Join(t.TempDir(), "index.db"), ui.New(&log, ui.Normal))
	var writers sync.WaitGroup
	for i := range n {
		writers.Go(func() { x.Record(entry(i)) })
	}
	writers.Wait()
	return x, &log
}

func TestEntriesAreFoundByTheirWholeKey(t *testing.T) {
	x, log := filled(t, 12)
	x.Forget(entry(2))
	x.Compact()
	if diff := cmp.Diff([]Entry{entry(1)}, append(x.Find(entry(1).Meta.Key), x.Find(entry(2).Meta.Key)...)); diff != "" {
		t.Error(diff)
	}
	if got := len(x.All()); got != 11 || log.Len() > 0 {
		t.Errorf("%d entries, and the log %q", got, log)
	}
}

func TestUseIsWrittenOnceAnHour(t *testing.T) {
	x, _ := filled(t, 1)
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, step := range []struct{ at, want time.Duration }{{0, 0}, {time.Minute, 0}, {2 * time.Hour, 2 * time.Hour}} {
		x.Touch(x.All()[0], noon.Add(step.at))
		if got := x.All()[0].Used.Sub(noon); got != step.want {
			t.Errorf("after a use at %s it has %s", step.at, got)
		}
	}
}

func TestDamageGivesNoFalseEntry(t *testing.T) {
	const entries = 40
	sound, _ := filled(t, entries)
	known, whole := append(sound.All(), entry(entries)), testbed.Read(t, sound.path)
	setAside := 0
	for seed := range uint64(75) {
		random, data := rand.New(rand.NewPCG(seed, 0)), []byte(whole)
		at := random.IntN(len(data))
		switch seed % 3 {
		case 0:
			data = data[:at]
		case 1:
			clear(data[at&^4095:][:4096])
		default:
			for i := at &^ 4095; i < min(len(data), at+64); i++ {
				data[i] = byte(random.Uint32())
			}
		}
		x, log := filled(t, 0)
		testbed.Check(t, os.WriteFile(x.path, data, 0o600))
		x.All()
		x.Record(entry(entries))
		found := x.All()
		for _, e := range found {
			if !slices.ContainsFunc(known, func(k Entry) bool { return cmp.Equal(k, e) }) {
				t.Fatalf("seed %d: it made up %+v", seed, e)
			}
		}
		if strings.Contains(log.String(), "set aside") {
			setAside++
		} else if len(found) < len(known)-1 { // With one of its two headers lost, bbolt goes back by one write.
			t.Errorf("seed %d: %d of %d entries are left, and the log says %q", seed, len(found), len(known), log)
		}
	}
	if setAside == 0 {
		t.Error("no damage was noticed")
	}
}
