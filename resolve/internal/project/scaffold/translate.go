package scaffold

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/resolve/internal/project/scaffold/evidence"
)

// translation is a script's one `docker build`, as an image.
type translation struct {
	*image
	snapshot string   // of the script's folder at that time
	notes    []string // on what it leaves out
}

func (r *recorder) translate(calls []call) (translation, error) {
	var t translation
	for _, c := range calls {
		args, isBuild := c.buildArguments()
		switch {
		case !isBuild:
			start := strings.Join(c.argv[:min(3, len(c.argv))], " ")
			t.notes = append(t.notes, fmt.Sprintf("the script's `%s` is not carried over", start))
		case t.image != nil:
			return translation{}, errors.New("it builds more than once")
		default:
			flags := evidence.ParseFlags(args).From(func(name string) string { return r.inProject(c.dir, name) })
			t.image = imageOf(flags)
			t.snapshot = c.snapshot
			for _, other := range flags.Others {
				t.notes = append(t.notes, fmt.Sprintf("`%s` is not carried over", other))
			}
		}
	}
	if t.image == nil {
		return translation{}, errors.New("it builds nothing")
	}
	return t, nil
}

// buildArguments passes over a build through sudo, of which the stub keeps no snapshot.
func (c call) buildArguments() ([]string, bool) {
	if c.argv[0] != "docker" {
		return nil, false
	}
	return evidence.BuildArguments(c.argv)
}

// inProject returns a path that a command in dir was given as a path of the config.
func (r *recorder) inProject(dir, name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	rel, _ := filepath.Rel(r.root, name) // Both are absolute.
	return rel
}
