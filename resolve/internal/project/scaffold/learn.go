package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/dockerctx/shellscan"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// learner finds out what a build script does for each name.
type learner struct {
	*recorder
	project  *project.Project
	folder   string // of the script, as a path of the config
	findings shellscan.Findings
}

// learn returns an image for each name. One that cannot be described exactly keeps its script, with a note.
func learn(ctx context.Context, at cachedir.Dir, p *project.Project, script string, request Request) (images []*image, notes []string, err error) {
	names := request.Images
	if len(names) == 0 {
		if names = p.KnownNames(); len(names) == 0 {
			return nil, nil, fault.Invalid("%s does not list its images: name them, as in `imgkey init NAME...`", script)
		}
	}
	if request.MayRun == nil || !request.MayRun(script) {
		return nil, nil, fault.Invalid("init learns the images by running %s in a copy of the project, with a docker that only records: pass --yes to allow that", script)
	}
	dir, err := at.NewScratch()
	if err != nil {
		return nil, nil, err
	}
	defer dir.Remove()
	l := &learner{project: p, folder: path.Dir(script)}
	if l.findings, err = p.Scan(script, l.folder); err != nil {
		return nil, nil, err
	}
	if l.recorder, err = newRecorder(ctx, p, dir.Path, script); err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		learnt, itsNotes, err := l.image(ctx, l.spelling(ctx, name))
		if ctx.Err() != nil {
			return nil, nil, context.Cause(ctx)
		}
		if err != nil && !l.findings.Accepts(name, name[strings.Index(name, ":")+1:]) {
			return nil, nil, fault.Invalid("%s does not know the image %q: it knows %s", script, name, strings.Join(l.findings.Names, ", "))
		} else if err != nil {
			learnt, itsNotes = &image{Script: script}, []string{fmt.Sprintf("%s stays with the script, because %v", name, err)}
		}
		learnt.name = name
		images, notes = append(images, learnt), append(notes, itsNotes...)
	}
	for _, variable := range l.findings.Environment {
		notes = append(notes, fmt.Sprintf("the script reads $%s, which was unset for these runs: pass a value with --build-arg if it matters", variable))
	}
	slices.Sort(notes)
	return images, slices.Compact(notes), nil
}

// spelling returns the name by which the script finds an image's settings. PyTorch's looks only at what follows a
// colon, and for a bare name makes settings up, as it does for one that it does not know.
func (l *learner) spelling(ctx context.Context, name string) string {
	if strings.Contains(name, ":") || !slices.Contains(l.findings.Listed, name) {
		return name
	}
	const unknown = "-unknown"
	isKnown := func(spelled string) bool {
		listed, other := l.argsFor(ctx, spelled), l.argsFor(ctx, spelled+unknown)
		return listed != "" && listed != strings.ReplaceAll(other, unknown, "")
	}
	if prefixed := "ci-image:" + name; !isKnown(name) && isKnown(prefixed) {
		return prefixed
	}
	return name
}

// argsFor describes what the script builds for a name, or returns nothing if it fails.
func (l *learner) argsFor(ctx context.Context, name string) string {
	calls, err := l.run(ctx, name)
	if err != nil {
		return ""
	}
	built, _, _, _ := l.translate(calls) // No image is described as nil.
	return fmt.Sprint(built)
}

func (l *learner) image(ctx context.Context, name string) (*image, []string, error) {
	if len(l.findings.Warnings) > 0 {
		return nil, nil, fmt.Errorf("its values may come from files that cannot be traced (%s)", l.findings.Warnings[0])
	}
	if len(l.findings.Deciding) > 0 {
		// No experiment can try every content, so a choice that is made by one would be frozen.
		return nil, nil, fmt.Errorf("the script makes a choice by %s", l.project.Show(l.findings.Deciding[0]))
	}
	calls, err := l.run(ctx, name)
	if err != nil {
		return nil, nil, fmt.Errorf("the script failed: %w", err)
	}
	built, snapshot, notes, err := l.translate(calls)
	if err != nil {
		return nil, nil, err
	}
	includes, err := l.includes(built, snapshot)
	if err != nil {
		return nil, nil, err
	}
	if err := l.unfreeze(ctx, name, built); err != nil {
		return nil, nil, err
	}
	if built.Include = includes; built.Platforms == nil {
		// A script leaves the platform to its runner, and only the name tells which runner that is.
		built.Platforms = []string{project.DefaultPlatform}
		if strings.Contains(name, "aarch64") || strings.Contains(name, "arm64") {
			built.Platforms = []string{"linux/arm64"}
		}
	}
	return built, notes, nil
}

// includes explains each file by which the folder differed at the time of the build, as a copy from elsewhere.
func (l *learner) includes(built *image, snapshot string) (includes []include, err error) {
	files, err := dockerctx.Walk(dockerctx.WorkTree(snapshot), ".")
	for _, file := range files {
		name, content := path.Join(l.folder, file.Path), filepath.Join(snapshot, file.Path)
		if !file.HasContent() || sameContent(content, l.project.OnDisk(name)) && !l.isCopy(name) {
			continue
		}
		at := slices.IndexFunc(l.findings.Copies, func(c shellscan.Copy) bool {
			rel, below := dockerctx.Within(l.project.Show(c.To), name)
			return below && sameContent(content, l.project.OnDisk(path.Join(l.project.Show(c.From), rel)))
		})
		if at < 0 {
			return nil, fmt.Errorf("the script makes %s, which is no plain copy of a file", name)
		}
		from := l.project.Show(l.findings.Copies[at].From)
		to, inContext := dockerctx.Within(built.Context, l.project.Show(l.findings.Copies[at].To))
		if !inContext || name == built.Dockerfile {
			return nil, fmt.Errorf("the script copies %s to where `include` cannot put it", from)
		}
		if !slices.Contains(includes, include{from, to}) {
			includes = append(includes, include{from, to})
		}
	}
	return includes, err
}

// isCopy finds a copy that an earlier run by hand has left in the checkout.
func (l *learner) isCopy(name string) bool {
	return slices.ContainsFunc(l.findings.Copies, func(c shellscan.Copy) bool {
		rel, below := dockerctx.Within(l.project.Show(c.To), name)
		return below && sameContent(l.project.OnDisk(name), l.project.OnDisk(path.Join(l.project.Show(c.From), rel)))
	})
}

func sameContent(a, b string) bool {
	first, errA := os.ReadFile(a)
	second, errB := os.ReadFile(b)
	return errA == nil && errB == nil && string(first) == string(second)
}

// unfreeze turns each value that comes from a file into a template. It finds them by experiment: it puts a
// marker in one file at a time, runs the script again, and sees where the marker comes out.
func (l *learner) unfreeze(ctx context.Context, name string, built *image) error {
	const marker = "imgkeymarker"
	templates := map[string]string{}
	for arg, value := range built.Args {
		templates[arg] = strings.ReplaceAll(value, "{{", `{{"{{"}}`)
	}
	for _, read := range l.findings.Reads {
		file := l.project.Show(read)
		content, err := os.ReadFile(filepath.Join(l.root, file))
		if err != nil || filepath.Join(l.root, file) == l.script {
			continue // A folder has no value to give.
		}
		// Whatever takes a part of the file, or its first line, then gives something else than the whole marker.
		probe := marker + ".A-1 =:/\n" + marker
		if !strings.Contains(strings.TrimSpace(string(content)), "\n") {
			probe = marker + ".A-1_" + marker
		}
		marked, err := l.withContent(ctx, name, file, probe+"\n", content)
		if err != nil {
			return fmt.Errorf("the script depends on what is in %s", file)
		}
		expected := *built
		expected.Args = maps.Clone(built.Args)
		for arg, value := range marked.Args {
			if text := strings.TrimSpace(string(content)); strings.ReplaceAll(value, probe, text) == built.Args[arg] && value != built.Args[arg] {
				if templates[arg] != built.Args[arg] {
					return fmt.Errorf("%s is made from more than one file", arg)
				}
				expected.Args[arg], templates[arg] = value, strings.ReplaceAll(value, probe, "{{file "+strconv.Quote(file)+"}}")
			}
		}
		if !reflect.DeepEqual(*marked, expected) {
			return fmt.Errorf("the script works out a value from %s in a way that no template can", file)
		}
	}
	built.Args = templates
	return nil
}

func (l *learner) withContent(ctx context.Context, name, file, content string, original []byte) (*image, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(l.root, file))
	if _, inCopy := dockerctx.Within(l.root, target); err != nil || !inCopy {
		return nil, cmp.Or(err, os.ErrPermission) // A link must not lead the write into the real checkout.
	}
	if err := os.WriteFile(target, []byte(content), 0o600); err != nil {
		return nil, err
	}
	calls, runErr := l.run(ctx, name)
	if err := cmp.Or(os.WriteFile(target, original, 0o600), runErr); err != nil {
		return nil, err
	}
	built, _, _, err := l.translate(calls)
	return built, err
}
