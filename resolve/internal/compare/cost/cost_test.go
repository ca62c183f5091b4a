package cost_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/compare/cost"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

const mb = 1 << 20

func file(size int64, names ...string) compare.File { return compare.File{Names: names, Size: size} }

func withFiles(files ...compare.File) cost.Facts {
	return cost.Facts{Contents: compare.Contents{Files: files}}
}

func layers(sizes ...int64) []cache.Blob {
	var blobs []cache.Blob
	for _, size := range sizes {
		blobs = append(blobs, cache.Blob{Descriptor: v1.Descriptor{Size: size}})
	}
	return blobs
}

func check[T any](t *testing.T, what string, got, want []T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestStepsHaveTheirTimesAndTheirLayers(t *testing.T) {
	facts := cost.Facts{Layers: layers(100, 10, 20, 3, 5)}
	facts.Contents.History = []v1.History{
		{CreatedBy: "/bin/sh -c #(nop) ADD file:abc in / "},
		{CreatedBy: "RUN /bin/sh -c of the base # buildkit"},
		{CreatedBy: "RUN |1 V=1 /bin/sh -c git clone https://me:secret@example.com/x # buildkit"},
		{CreatedBy: "ENV A=b", EmptyLayer: true},
		{CreatedBy: "COPY /out /out # buildkit"},
	}
	facts.Meta.Timing.Steps = []cache.StepTiming{
		{Place: "tools 2/2", Instruction: "RUN", Seconds: 60},
		{Place: "last 1/3", Instruction: "FROM", Seconds: 4},
		{Place: "last 2/3", Instruction: "RUN", Reused: true, FromEnd: 3},
		{Place: "last 3/3", Instruction: "COPY", Seconds: 1, FromEnd: 1},
	}
	steps := cost.Of(facts).Steps
	testbed.Equal(t, "the password is shown", strings.Contains(steps[2].Command, "secret"), false)
	steps[2].Command, _, _ = strings.Cut(steps[2].Command, " https")
	check(t, "the steps", steps, []cost.Step{
		{Command: "FROM, the base image", Size: 110, Seconds: 4},
		{Place: "tools 2/2", Command: "RUN, step tools 2/2", Seconds: 60},
		{Place: "last 2/3", Command: "RUN git clone", Size: 20, Reused: true},
		{Place: "last 3/3", Command: "COPY /out /out", Size: 3, Seconds: 1},
		{Command: "layers that its history does not name", Size: 5},
	})
}

func TestSizesAddUp(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var facts cost.Facts
		var unpacked int64
		for n := range random.IntN(60) {
			name := fmt.Sprint("f", n)
			for range random.IntN(5) {
				name = []string{"a/", "a-b/", "c/"}[random.IntN(3)] + name
			}
			size := 1 + random.Int64N(1000)
			facts.Contents.Files = append(facts.Contents.Files, file(size, name))
			unpacked += size
		}
		for range random.IntN(8) {
			facts.Layers = append(facts.Layers, layers(random.Int64N(1000))...)
		}
		for n := range random.IntN(12) {
			facts.Contents.History = append(facts.Contents.History, v1.History{EmptyLayer: random.IntN(3) == 0})
			step := cache.StepTiming{FromEnd: random.IntN(2) * (n + 1)}
			facts.Meta.Timing.Steps = append(facts.Meta.Timing.Steps, step)
		}

		report := cost.Of(facts)
		var ofSteps int64
		for _, step := range report.Steps {
			ofSteps += step.Size
		}
		testbed.Equal(t, fmt.Sprint("the steps of seed ", seed), ofSteps, report.Size)
		testbed.Equal(t, fmt.Sprint("the folders of seed ", seed), cost.Total(report.Folders), unpacked)
	}
}

func TestFoldersAreTheDeepestThatAreLarge(t *testing.T) {
	facts := withFiles(file(600, "opt/a/lib/x"), file(20, "opt/a/bin/x"), file(20, "opt/a/etc/x"), file(350, "usr/x"),
		file(10, "etc/x"))
	check(t, "the folders", cost.Of(facts).Folders, []cost.Path{
		{Path: "/opt/a/lib", Size: 600},
		{Path: "/usr", Size: 350},
		{Path: "/opt/a", Size: 40, Rest: true},
		{Path: "/", Size: 10, Rest: true},
	})
}

func TestAFileThatIsInstalledFromACacheIsNoWaste(t *testing.T) {
	report := cost.Of(withFiles(
		file(50*mb, "opt/conda/lib/x.so", "opt/conda/pkgs/x/lib/x.so"),
		file(9*mb, "opt/conda/pkgs/x.conda"),
		file(5, "root/.cache/pip/wheel"),
	))
	check(t, "the caches", report.Caches, []cost.Path{
		{Path: "/opt/conda/pkgs", Size: 9 * mb},
		{Path: "/root/.cache/pip", Size: 5},
	})
	testbed.Equal(t, "how much advice", len(report.Advice), 1)
}

func TestUnreadIsWhatNoJobHasRead(t *testing.T) {
	facts := withFiles(file(500, "opt/cuda/lib/a"), file(100, "opt/cuda/b"), file(200, "opt/py/big.so"),
		file(50, "opt/py/main"), file(100, "a/linked", "usr/linked"), file(1, "etc/small"))
	check(t, "with no recorded job", cost.Of(facts).Unread, []cost.Path{})
	facts.Jobs = []profile.Reads{{{Path: "opt/py/main"}}, {{Path: "usr/linked"}, {Path: "opt/cuda/gone"}}}
	check(t, "with two", cost.Of(facts).Unread, []cost.Path{
		{Path: "/opt/cuda", Size: 600},
		{Path: "/opt/py/big.so", Size: 200},
	})
}

func TestAdviceOnOrderNeedsTheFigures(t *testing.T) {
	tests := []struct {
		name         string
		copy         string
		next, last   float64 // the seconds of the two RUN steps behind it
		builds       int
		warm, advise bool
	}{
		{"a slow step further on", "COPY a /", 1, 90, 3, true, true},
		{"a slow step behind a copy of everything", "COPY . .", 90, 1, 3, true, true},
		{"the step that the file is for", "COPY a /", 90, 1, 3, true, false},
		{"quick steps", "COPY . .", 5, 5, 3, true, false},
		{"one build", "COPY . .", 90, 90, 1, true, false},
		{"builds with no cache", "COPY . .", 90, 90, 3, false, false},
	}
	for _, test := range tests {
		facts := cost.Facts{Layers: layers(1, 1, 1)}
		facts.Contents.History = []v1.History{{CreatedBy: test.copy}, {CreatedBy: "RUN next"}, {CreatedBy: "RUN last"}}
		facts.Meta.Timing = cache.Timing{Warm: test.warm, Steps: []cache.StepTiming{
			{Place: "2/4", Instruction: "COPY", FromEnd: 3},
			{Place: "3/4", Instruction: "RUN", FromEnd: 2, Seconds: test.next},
			{Place: "4/4", Instruction: "RUN", FromEnd: 1, Seconds: test.last},
		}}
		for range test.builds {
			facts.Builds = append(facts.Builds, facts.Meta.Timing)
		}
		testbed.Equal(t, test.name, len(cost.Of(facts).Advice) == 1, test.advise)
	}
}
