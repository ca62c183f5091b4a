// Package scaffold writes a project's first files: a recipe, or an imgkey.yaml that describes what is there.
package scaffold

import (
	"bytes"
	"context"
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
	Notes   []string `json:"notes,omitempty"` // what was guessed, or could not be carried over
}

// placeholders are the files of a recipe that stand in for the user's own.
var placeholders = []string{"requirements.txt", "dev-requirements.txt"}

// Write does what the request says, or nothing.
func Write(ctx context.Context, at cachedir.Dir, p *project.Project, request Request) (Report, error) {
	if p.ConfigFile != "" {
		return Report{}, fault.Invalid("%s exists, and init overwrites nothing: edit it, or move it away",
			p.OnDisk(p.ConfigFile))
	}
	if request.Recipe != "" {
		return writeRecipe(p, request.Recipe)
	}
	d, notes, err := describe(ctx, at, p, request)
	if err != nil {
		return Report{}, err
	}
	report, err := writeAll(p, map[string][]byte{config.FileName: d.render()})
	report.Notes = notes
	return report, err
}

func writeRecipe(p *project.Project, name string) (Report, error) {
	files, err := build.Recipe(name)
	if err != nil {
		return Report{}, err
	}
	if files == nil {
		return Report{}, fault.Invalid("there is no recipe %q: choose ci-image, torch or xla", name)
	}
	return writeAll(p, files)
}

// describe finds the images of a repository that has no config.
func describe(ctx context.Context, at cachedir.Dir, p *project.Project, request Request) (draft, []string, error) {
	d := draft{Registry: p.Registry}
	var notes []string
	if script := path.Join(project.DefaultContext, "build.sh"); p.Has(script) {
		var err error
		if d.images, notes, err = learn(ctx, at, p, script, request); err != nil {
			return draft{}, nil, err
		}
	} else {
		d.Bake, d.Compose, d.DevContainer = p.FoundToolFiles()
		d.images, notes = describeDockerfiles(ctx, p, request.Images)
	}
	if len(d.images)+len(d.Bake)+len(d.Compose)+len(d.DevContainer) == 0 {
		return draft{}, nil, fault.Invalid("%s has no Dockerfile and no %s/build.sh to describe: "+
			"start from `imgkey init --recipe ci-image`", p.Root, project.DefaultContext)
	}
	refusals, err := d.setAsideRefused(ctx, p)
	return d, append(notes, refusals...), err
}

func writeAll(p *project.Project, files map[string][]byte) (Report, error) {
	var report Report
	var clashes []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch {
		case !exists(p.OnDisk(name)):
			report.Written = append(report.Written, name)
		case slices.Contains(placeholders, name):
			report.Kept = append(report.Kept, name)
		default:
			clashes = append(clashes, name)
		}
	}
	if clashes != nil {
		return Report{}, fault.Invalid("init overwrites nothing, and these exist: %s; "+
			"move them away, or run init in an empty folder and merge", strings.Join(clashes, ", "))
	}
	for _, name := range report.Written {
		if err := create(p.OnDisk(name), files[name]); err != nil {
			return report, err
		}
	}
	return report, nil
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
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.Close()
}
