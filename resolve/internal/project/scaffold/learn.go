package scaffold

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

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
func learn(
	ctx context.Context, at cachedir.Dir, p *project.Project, script string, request Request,
) ([]*image, []string, error) {
	names := request.Images
	if len(names) == 0 {
		names = p.KnownNames()
	}
	if len(names) == 0 {
		return nil, nil, fault.Invalid("%s does not list its images: name them, as in `imgkey init NAME...`", script)
	}
	for _, id := range names {
		name, _, _ := strings.Cut(id, ":")
		if err := p.CheckName(name); err != nil {
			return nil, nil, fault.Invalid("nothing is written: %w", err)
		}
	}
	if request.MayRun == nil || !request.MayRun(script) {
		return nil, nil, fault.Invalid("init learns the images by running %s in a copy of the project, "+
			"with a docker that only records: pass --yes to allow that", script)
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
	return l.images(ctx, script, names)
}

func (l *learner) images(ctx context.Context, script string, names []string) ([]*image, []string, error) {
	var images []*image
	var notes []string
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		learnt, err := l.image(ctx, l.spelling(ctx, name))
		_, afterColon, _ := strings.Cut(name, ":")
		switch {
		case ctx.Err() != nil:
			return nil, nil, context.Cause(ctx)
		case err != nil && !l.findings.Accepts(name, afterColon):
			return nil, nil, fault.Invalid("%s does not know the image %q: it knows %s",
				script, name, strings.Join(l.findings.Names, ", "))
		case err != nil:
			learnt.image = &image{Script: script}
			learnt.notes = []string{fmt.Sprintf("%s stays with the script, because %v", name, err)}
		}
		learnt.name = name
		images = append(images, learnt.image)
		notes = append(notes, learnt.notes...)
	}
	for _, variable := range l.findings.Environment {
		notes = append(notes, fmt.Sprintf("the script reads $%s, which was unset for these runs: "+
			"pass a value with --build-arg if it matters", variable))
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
		listed := l.describeBuild(ctx, spelled)
		madeUp := l.describeBuild(ctx, spelled+unknown)
		return listed != "" && listed != strings.ReplaceAll(madeUp, unknown, "")
	}
	if prefixed := "ci-image:" + name; !isKnown(name) && isKnown(prefixed) {
		return prefixed
	}
	return name
}

// describeBuild describes what the script builds for a name, or returns "" if it fails.
func (l *learner) describeBuild(ctx context.Context, name string) string {
	built, err := l.record(ctx, name)
	if err != nil {
		return ""
	}
	return fmt.Sprint(built.image)
}

// record runs the script, and returns its build.
func (l *learner) record(ctx context.Context, name string) (translation, error) {
	calls, err := l.run(ctx, name)
	if err != nil {
		return translation{}, fmt.Errorf("the script failed: %w", err)
	}
	return l.translate(calls)
}

func (l *learner) image(ctx context.Context, name string) (translation, error) {
	if len(l.findings.Warnings) > 0 {
		return translation{}, fmt.Errorf("its values may come from files that cannot be traced (%s)", l.findings.Warnings[0])
	}
	if len(l.findings.Deciding) > 0 {
		// No experiment can try every content, so a choice that is made by one would be frozen.
		return translation{}, fmt.Errorf("the script makes a choice by %s", l.project.Show(l.findings.Deciding[0]))
	}
	built, err := l.record(ctx, name)
	if err != nil {
		return translation{}, err
	}
	includes, err := l.includes(built)
	if err != nil {
		return translation{}, err
	}
	templates, err := l.templates(ctx, name, built.image)
	if err != nil {
		return translation{}, err
	}
	built.Include = includes
	built.Args = templates
	if built.Platforms == nil {
		built.Platforms = []string{platformByName(name)}
	}
	return built, nil
}

// platformByName is for a script that leaves the platform to its runner: only the name tells which runner that is.
func platformByName(name string) string {
	if strings.Contains(name, "aarch64") || strings.Contains(name, "arm64") {
		return "linux/arm64"
	}
	return project.DefaultPlatform
}
