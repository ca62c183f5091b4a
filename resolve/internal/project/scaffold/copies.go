package scaffold

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/dockerctx/shellscan"
)

// includes explains each file by which the script's folder differed at the time of the build, as a copy from elsewhere.
func (l *learner) includes(built translation) ([]include, error) {
	files, err := dockerctx.Walk(dockerctx.WorkTree(built.snapshot), ".")
	if err != nil {
		return nil, err
	}
	var includes []include
	for _, file := range files {
		if !file.HasContent() {
			continue
		}
		name := path.Join(l.folder, file.Path)
		atBuild := filepath.Join(built.snapshot, file.Path)
		// The checkout may have the same, as a copy that an earlier run by hand has left.
		source, isCopy := l.sourceOf(name, atBuild)
		if !isCopy && sameContent(atBuild, l.project.OnDisk(name)) {
			continue
		}
		if !isCopy {
			return nil, fmt.Errorf("the script makes %s, which is no plain copy of a file", name)
		}

		from := l.project.Show(source.From)
		to, inContext := dockerctx.Within(built.Context, l.project.Show(source.To))
		if !inContext || name == built.Dockerfile {
			return nil, fmt.Errorf("the script copies %s to where `include` cannot put it", from)
		}
		if included := (include{From: from, To: to}); !slices.Contains(includes, included) {
			includes = append(includes, included)
		}
	}
	return includes, nil
}

// sourceOf finds the script's copy that gives a path of the config the content of a file on disk.
func (l *learner) sourceOf(name, content string) (shellscan.Copy, bool) {
	for _, c := range l.findings.Copies {
		rel, below := dockerctx.Within(l.project.Show(c.To), name)
		if below && sameContent(content, l.project.OnDisk(path.Join(l.project.Show(c.From), rel))) {
			return c, true
		}
	}
	return shellscan.Copy{}, false
}

func sameContent(a, b string) bool {
	first, errA := os.ReadFile(a)
	second, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}
