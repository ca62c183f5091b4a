package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/resolve"
)

// reorder returns what flagsFirst makes of a command line, with "docker:" before each word for docker.
func reorder(commandLine string) (string, error) {
	args, err := flagsFirst(newApp(), strings.Fields("imgkey "+commandLine))
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(strings.Join(args[1:], " "), "--"+dockerFlag+"=", "docker:"), nil
}

func TestEachWordOfRunGoesToItsOwner(t *testing.T) {
	tests := []struct{ commandLine, want string }{
		// A value may look like any flag.
		{"run ci --label --lazzy -- true", "run docker:--label docker:--lazzy -- ci -- true"},
		{"run ci --label --lazy -- true", "run docker:--label docker:--lazy -- ci -- true"},
		{"run ci --label --help -- true", "run docker:--label docker:--help -- ci -- true"},
		{"run ci --entrypoint --x -- true", "run docker:--entrypoint docker:--x -- ci -- true"},
		{"run ci -e --lazy --lazy -- true", "run docker:-e docker:--lazy --lazy -- ci -- true"},
		{"run ci -ite --lazy -- true", "run docker:-ite docker:--lazy -- ci -- true"},
		{"run ci --label -v -- true", "run docker:--label docker:-v -- ci -- true"},
		{"run ci --build-arg --lazzy -- true", "run --build-arg --lazzy -- ci -- true"},

		// A switch, or a flag that has its value, leaves the next word alone.
		{"run --rm --lazy ci", "run docker:--rm --lazy -- ci"},
		{"run --replace --lazy ci", "run docker:--replace --lazy -- ci"},
		{"run -it ci", "run docker:-it -- ci"},
		{"run -v/data --label=a ci", "run docker:-v/data docker:--label=a -- ci"},

		// Flags may come before the command's name, and those of the job's command are its own.
		{"--network none --rm run ci", "run docker:--network docker:none docker:--rm -- ci"},
		{"run ci -- ls --lazzy -v", "run -- ci -- ls --lazzy -v"},
		{"run ci ls --lazzy -v", "run -- ci ls --lazzy -v"},

		{"run ci -h", "run -h -- ci"},
		{"run ci -h box", "run docker:-h docker:box -- ci"},
	}
	for _, test := range tests {
		got, err := reorder(test.commandLine)
		if err != nil || got != test.want {
			t.Errorf("%s: got %q and %v, want %q", test.commandLine, got, err, test.want)
		}
	}
}

func TestMistakesAmongTheFlagsOfRunAreRefused(t *testing.T) {
	tests := []struct{ commandLine, want string }{
		{"run ci --lazzy -- true", "did you mean --lazy?"},
		{"run --lazzy ci -- true", "did you mean --lazy?"},
		{"run ci --lazzy=true -- true", "did you mean --lazy?"},
		{"run ci --label a --biuld --rm -- true", "did you mean --build?"},
		{"run ci --verbos", "did you mean --verbose?"},
		{"run ci -e -- true", "-e goes to `docker run`, where it needs a value"},
		{"run ci -itv -- true", "-itv goes to `docker run`, where it needs a value"},
		{"run ci --gpus -- true", "--gpus goes to `docker run`, where it needs a value"},
		{"run ci --gpus", "--gpus goes to `docker run`, where it needs a value"},
		{"-v run --lazy -- true", "-v goes to `docker run`, where it needs a value"},
	}
	for _, test := range tests {
		_, err := reorder(test.commandLine)
		if !errors.Is(err, resolve.ErrInvalid) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.commandLine, err, test.want)
		}
	}
}
