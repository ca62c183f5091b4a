package ui

import (
	"strings"
	"testing"
)

func TestProgressNamesTheWorkThatIsLeft(t *testing.T) {
	progress := New(nil, Quiet).Progress("pulling")
	defer progress.End()
	shows := func(want string) {
		t.Helper()
		if got := progress.figures(); !strings.HasPrefix(got, want) {
			t.Errorf("it shows %q, want %q", got, want)
		}
	}
	progress.Besides("unpacking")
	progress.Expect(2000)
	progress.Advance(1000)
	shows("1kB of 2kB")
	progress.Advance(1000)
	shows("unpacking")
	progress.BesidesDone(0.4)
	shows("unpacking, 40% done")
}
