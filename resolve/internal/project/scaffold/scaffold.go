// Package scaffold writes a project's first files: a recipe, or an imgkey.yaml that describes what is there.
package scaffold

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Request says what to write.
type Request struct {
	Recipe string
	Images []string // the names to give a build script; by default those that it lists
	// MayRun is asked before a build script is run. If it is nil, the answer is no.
	MayRun func(script string) bool
}

// Report is what was done.
type Report struct {
	Written []string `json:"written"`
	Kept    []string `json:"kept,omitempty"`  // the user's own files that a recipe uses as they are
	Notes   []string `json:"notes,omitempty"` // what could not be carried over
}

// theirs are the files of a recipe that stand in for the user's own.
var theirs = []string{"requirements.txt", "dev-requirements.txt"}

// Write does what the request says, or nothing.
func Write(ctx context.Context, at cachedir.Dir, p *project.Project, request Request) (report Report, err error) {
	if p.ConfigFile != "" {
		return report, fault.Invalid("%s exists, and init overwrites nothing: edit it, or move it away", p.OnDisk(p.ConfigFile))
	}
	files, err := build.Recipe(request.Recipe)
	switch {
	case err != nil:
		return report, err
	case request.Recipe == "" && pointTo(p) != nil:
		files = map[string][]byte{config.FileName: pointTo(p)}
	case request.Recipe == "":
		var images []*image
		if images, report.Notes, err = describe(ctx, at, p, request); err != nil {
			return report, err
		}
		files = map[string][]byte{config.FileName: render(p.Registry, images)}
		if err := check(p, files[config.FileName]); err != nil {
			return report, err
		}
	case files == nil:
		return report, fault.Invalid("there is no recipe %q: choose ci-image, torch or xla", request.Recipe)
	}
	var clashes []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch {
		case !exists(p.OnDisk(name)):
			report.Written = append(report.Written, name)
		case slices.Contains(theirs, name):
			report.Kept = append(report.Kept, name)
		default:
			clashes = append(clashes, name)
		}
	}
	if clashes != nil {
		return Report{}, fault.Invalid("init overwrites nothing, and these exist: %s; move them away, or run init in an empty folder and merge", strings.Join(clashes, ", "))
	}
	for _, name := range report.Written {
		if err := create(p.OnDisk(name), files[name]); err != nil {
			return report, err
		}
	}
	return report, nil
}

// check loads a config before it is written.
func check(p *project.Project, text []byte) error {
	written, err := config.Parse(text)
	if err == nil {
		err = p.With(func(next *project.Project) { next.Config = written }).Check()
	}
	if err != nil {
		return fault.Invalid("nothing is written, since the config would be refused: %w", err)
	}
	return nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func create(name string, content []byte) error {
	mode := os.FileMode(0o644)
	if bytes.HasPrefix(content, []byte("#!")) {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// describe finds the images of a repository that has no config.
func describe(ctx context.Context, at cachedir.Dir, p *project.Project, request Request) ([]*image, []string, error) {
	folder := project.DefaultContext
	if script := path.Join(folder, "build.sh"); p.Has(script) {
		return learn(ctx, at, p, script, request)
	}
	return describeDockerfiles(p, request.Images)
}
