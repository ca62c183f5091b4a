package dockerctx

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/testbed"
)

// FuzzAnalyze checks that any text is refused as bad input, or gives the builder a Dockerfile with the same key.
func FuzzAnalyze(f *testing.F) {
	for _, seed := range []string{
		"FROM scratch\nCOPY a d/* /\nENV A=$B\nLABEL l=1\n",
		"# syntax=images.invalid/front:1\n# check=skip=all\nARG B=x\nFROM ${B} AS a\nONBUILD COPY --parents d/./** /\nFROM scratch AS idle\nFROM a\n",
		"# escape=`\nFROM base AS a\nRUN --mount=source=${D:-d},target=/d `\n true\nFROM scratch\nCOPY --from=0 / /\nCOPY --from=named a /\n",
		"FROM x AS on-amd64\nFROM --platform=$BUILDPLATFORM on-$BUILDARCH\nADD --exclude=*.md d https://files.invalid/a /\nCOPY <<E /e\n$A\nE\n",
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	testbed.Write(f, dir, testbed.Files{"a": "", "d/b.md": "", "d/up": "-> ../a"})
	f.Fuzz(func(t *testing.T, text string) {
		options := Options{Dockerfile: []byte(text), Platform: "linux/amd64", Args: map[string]string{"A": "a"}, Contexts: map[string]ContextKind{"named": FilesContext}}
		analysis, err := Analyze(options)
		if err != nil {
			if !errors.Is(err, fault.ErrInvalid) {
				t.Fatalf("not refused as bad input: %v", err)
			}
			return
		}
		selection, _ := analysis.Select(Context{Tree: WorkTree(dir)})
		for _, file := range selection.Files {
			if file.Path != inContext(file.Path) {
				t.Errorf("selected %q, which is no path of the context", file.Path)
			}
		}
		options.Dockerfile, options.Args = analysis.Dockerfile, analysis.BuilderArgs
		again, err := Analyze(options)
		testbed.Check(t, err)
		if diff := cmp.Diff(analysis.Instructions, again.Instructions) + cmp.Diff(analysis.Args, again.Args); diff != "" {
			t.Errorf("the builder's Dockerfile means something else:\n%s", diff)
		}
	})
}

func TestAnErrorNamesItsLineOnce(t *testing.T) {
	for _, instruction := range []string{
		"COPY ${A:?} /",
		"ENV B=${A:?}",
		"RUN --mount=source=${A:?},target=/a true",
		"RUN --mount=type=unheard-of,target=/a true",
	} {
		_, err := Analyze(Options{Dockerfile: []byte("FROM scratch\n" + instruction), Platform: "linux/amd64"})
		if err == nil || strings.Count(err.Error(), ":2: ") != 1 {
			t.Errorf("%s: %v", instruction, err)
		}
	}
}

func TestAContextPastTheLimitIsRefused(t *testing.T) {
	defer func(limit int64) { maxFiles = limit }(maxFiles)
	maxFiles = 3
	dir := t.TempDir()
	testbed.Write(t, dir, testbed.Files{"a": "", "d/b": ""})
	if files, err := Walk(WorkTree(dir), "."); err != nil || len(files) != 3 {
		t.Errorf("at the limit: %v, %v", files, err)
	}
	testbed.Write(t, dir, testbed.Files{"d/c": ""})
	if _, err := Walk(WorkTree(dir), "."); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("past the limit: %v", err)
	}
}
