package dockerctx

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/testbed"
)

// twoStages is a Dockerfile that reaches two stages by number, whatever their names, and ends with one more line.
const twoStages = `FROM scratch AS %s
COPY one /x
FROM scratch AS %s
COPY two /x
FROM base.invalid/base
COPY --from=0 /x /0
COPY --from=1 /x /1
%s
`

func analyzeText(dockerfile string) (*Analysis, error) {
	return Analyze(Options{Name: "Dockerfile", Dockerfile: []byte(dockerfile), Platform: "linux/amd64"})
}

// lastInstruction returns the canonical form of line, after stages with these two names.
func lastInstruction(t *testing.T, first, second, line string) Words {
	t.Helper()
	analysis, err := analyzeText(fmt.Sprintf(twoStages, first, second, line))
	testbed.Check(t, err)
	return analysis.Instructions[len(analysis.Instructions)-1]
}

func TestAMountIsKeyedByTheStageThatItReads(t *testing.T) {
	for _, mount := range []string{
		`from=NAME,target=/m`,
		`From=NAME,target=/m`,
		`Type=Bind,FROM=NAME,Source=/x,Target=/m`,
		`type=cache,fRoM=NAME,target=/m`,
		`\"from=NAME\",target=/m`,
		`'"target=/a,b","From=NAME"'`,
		`'"target=/a"",""b",from=NAME'`,
		`from=other,From=NAME,target=/m`,
		`type=tmpfs,target=/t --mount=From=NAME,target=/m`,
	} {
		t.Run(mount, func(t *testing.T) {
			reading := func(name string) string {
				return "RUN --mount=" + strings.ReplaceAll(mount, "NAME", name) + " true"
			}
			original := lastInstruction(t, "a", "b", reading("a"))
			swapped := lastInstruction(t, "b", "a", reading("a"))
			if slices.Equal(original, swapped) {
				t.Errorf("mounts of different stages are both %q", original)
			}
			renamed := lastInstruction(t, "c", "b", reading("c"))
			if !slices.Equal(original, renamed) {
				t.Errorf("renaming the stage turns %q into %q", original, renamed)
			}
		})
	}
}

func TestAQuotedPathIsNotTakenForAFromOption(t *testing.T) {
	const line = `RUN --mount='from=NAME,"target=/m,from=NAME,n"' true`
	atA := lastInstruction(t, "a", "b", strings.ReplaceAll(line, "NAME", "a"))
	atC := lastInstruction(t, "c", "b", strings.ReplaceAll(line, "NAME", "c"))
	if slices.Equal(atA, atC) {
		t.Errorf("mounts at different paths are both %q", atA)
	}
}

// Changing any of these would rebuild users' images.
func TestFlagsKeepTheirCanonicalText(t *testing.T) {
	for _, test := range []struct{ line, want string }{
		{line: `COPY --from=B /x /`, want: `--from=stage#1`},
		{line: `COPY --link=TRUE /x /`, want: `--link=TRUE`},
		{line: `RUN --mount=target=/m,from=A,ro true`, want: `--mount=target=/m,from=stage#0,ro`},
		{line: `RUN --mount=Type=bind,Source=x,Dst=/m true`, want: `--mount=Type=bind,Source=x,Dst=/m`},
		{line: `RUN --mount=From=alpine,target=/m true`, want: `--mount=From=alpine,target=/m`},
		{line: `RUN --mount='from=b,"target=/a,b"' true`, want: `--mount=from=stage#1,"target=/a,b"`},
		{line: `RUN --mount=from=a,from=b,target=/m true`, want: `--mount=from=a,from=stage#1,target=/m`},
		{line: `RUN --mount=from=a,source=a,target=a true`, want: `--mount=from=stage#0,source=a,target=a`},
	} {
		if got := lastInstruction(t, "a", "b", test.line)[1]; got != test.want {
			t.Errorf("%s: got %s, want %s", test.line, got, test.want)
		}
	}
}

func TestFlagsThatBuildKitRefusesAreRefused(t *testing.T) {
	for _, line := range []string{
		`RUN --Mount=from=a,target=/m true`,
		`COPY --From=a /x /`,
		// BuildKit looks the stage up before it removes these quotes.
		`RUN --mount=from=\'a\',target=/m true`,
	} {
		_, err := analyzeText(fmt.Sprintf(twoStages, "a", "b", line))
		if !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestAMountSelectsItsSourceInAnySpelling(t *testing.T) {
	dir := t.TempDir()
	testbed.Write(t, dir, testbed.Files{"a,b": "", "other": ""})
	analysis, err := analyzeText("FROM scratch\n" + `RUN --mount='Type=BIND,"SRC=a,b",Target=/m' true`)
	testbed.Check(t, err)
	selection, err := analysis.Select(Context{Tree: WorkTree(dir)})
	testbed.Check(t, err)

	var paths []string
	for _, file := range selection.Files {
		paths = append(paths, file.Path)
	}
	if diff := cmp.Diff([]string{"a,b"}, paths); diff != "" {
		t.Errorf("selected files (-want +got):\n%s", diff)
	}
}

func TestATriggerIsKeyedInAnyCaseOfONBUILD(t *testing.T) {
	// BuildKit lowers the case of an instruction's name, which turns İ into i.
	for _, name := range []string{"ONBUILD", "OnBuild", "ONBUİLD"} {
		one := lastInstruction(t, "a", "b", name+" RUN one")
		two := lastInstruction(t, "a", "b", name+" RUN two")
		if slices.Equal(one, two) {
			t.Errorf("different triggers are both %q", one)
		}
	}
}
