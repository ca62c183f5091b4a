package project

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// mainContext lays out an image's own folder, with what it includes and excludes.
func (p *Project) mainContext(image *cell, dockerfile string) (dockerctx.Context, error) {
	ignore, err := p.ignoreFile(dockerfile+".dockerignore", path.Join(image.folder, ".dockerignore"))
	if err != nil {
		return dockerctx.Context{}, err
	}
	for _, pattern := range values(image.spec.Exclude) {
		ignore = ignoringToo(ignore, pattern, "`exclude`")
	}
	includes, err := p.includes(image)
	if err != nil {
		return dockerctx.Context{}, err
	}
	return dockerctx.Context{
		Tree:     dockerctx.Sub(p.tree, image.folder),
		Ignore:   ignore,
		Includes: includes,
		// Other tools' projects often fetch a part of their context before they build, so its absence is no error.
		MayLack: p.adopted.images[image.Name].File != "",
	}, nil
}

func ignoringToo(file dockerctx.IgnoreFile, pattern, rule string) dockerctx.IgnoreFile {
	if !strings.HasSuffix(file.Name, rule) {
		file.Name = strings.TrimPrefix(file.Name+" or "+rule, " or ")
	}
	file.Text = slices.Concat(file.Text, []byte("\n"+pattern))
	return file
}

// includes places each included path: where `to` says, else at its path in the context or in the project.
func (p *Project) includes(image *cell) ([]dockerctx.Include, error) {
	var includes []dockerctx.Include
	for _, include := range image.spec.Include {
		if include.From.Value == "" {
			continue
		}
		found, err := p.matches(include.From, "include")
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			to := p.placeOf(image, name, include.To.Value, len(found) > 1)
			if !filepath.IsLocal(to) {
				return nil, include.From.Errorf("%s would land outside the context: give it a place with {from: %s, to: PATH}",
					to, include.From.Value)
			}
			from, _, err := dockerctx.Follow(p.tree, name)
			if err != nil {
				return nil, fmt.Errorf("including %s: %w", p.Show(name), err)
			}
			includes = append(includes, dockerctx.Include{Tree: p.tree, From: from, To: to})
		}
	}
	return includes, nil
}

func (p *Project) placeOf(image *cell, name, to string, oneOfSeveral bool) string {
	switch {
	case strings.HasSuffix(to, "/") || to != "" && oneOfSeveral:
		return path.Join(to, path.Base(name))
	case to != "":
		return path.Clean(to)
	}
	if inContext, ok := dockerctx.Within(image.folder, name); ok {
		return inContext
	}
	return p.Show(name)
}

// leavesOutGit reports whether a context loses the repository's own folder, which differs between any two clones.
// It does where nobody has described the image to imgkey, unless a step asks for that folder by name.
func (p *Project) leavesOutGit(image *cell, b *target.Build, context string) bool {
	_, adopted := p.adopted.images[image.Name]
	if !image.hidesGit || context != "" && !adopted || slices.Contains(values(image.spec.Exclude), "!.git") {
		return false
	}
	return !namesGit(b.Analysis, context)
}

func namesGit(analysis *dockerctx.Analysis, context string) bool {
	sources := analysis.Reads(context)
	return strings.Contains(sources, `".git"`) || strings.Contains(sources, `".git/`)
}

// addFiles puts into the key what a build reads of one folder of the tree.
func (p *Project) addFiles(
	ctx context.Context, image *cell, b *target.Build, dir string, from dockerctx.Context,
) error {
	from.Modes = image.modes
	if p.leavesOutGit(image, b, from.Name) {
		from.Ignore = ignoringToo(from.Ignore, "**/.git", "imgkey's rule for .git")
	}
	selection, err := p.selectFiles(ctx, b.Analysis, dir, from)
	if err != nil {
		return err
	}
	image.Notes = append(image.Notes, selection.Lacking...)
	image.Inputs.AddFiles(hashing.File, cmp.Or(from.Name, "."), selection.Files)
	b.Contexts = append(b.Contexts, from)
	b.Selections = append(b.Selections, selection)
	if p.Revision == "" {
		b.Folders = append(b.Folders, filepath.Join(p.top, dir))
	}
	return nil
}

// selectFiles shares one list among the cells of a matrix that read the same, since thousands would fill the memory.
func (p *Project) selectFiles(
	ctx context.Context, analysis *dockerctx.Analysis, dir string, from dockerctx.Context,
) (dockerctx.Selection, error) {
	id := hashing.Text(fmt.Sprintf("%q %q %q %t %s %s",
		dir, from.Name, from.Ignore.Text, from.MayLack, from.Modes, analysis.Reads(from.Name)))
	for _, include := range from.Includes {
		id = hashing.Text(fmt.Sprintf("%s %q %q", id, include.From, include.To))
	}
	if selection, known := p.selections[id]; known {
		return selection, nil
	}
	selection, err := analysis.Select(from)
	if err != nil {
		return dockerctx.Selection{}, err
	}
	if err := p.digest(ctx, dir, selection); err != nil {
		return dockerctx.Selection{}, err
	}
	p.selections[id] = selection
	return selection, nil
}
