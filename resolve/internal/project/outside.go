package project

import (
	"cmp"
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// An outsideInput is something that a build reads and its commit does not have: the path of an edited, untracked or
// ignored file, a variable as $NAME, or a flag.
type outsideInput string

// somethingElse stands for a difference from the commit that has no name, such as a deleted file.
const somethingElse outsideInput = "?"

// reads is what the description of one image has read, beside the files that its build gets.
type reads struct {
	files     []string // on disk
	variables []string
	flags     []string
}

// outsideInputs returns the one list by which an image may or may not be inherited. It is empty if a clean checkout
// of the commit gives the builder the same.
func (p *Project) outsideInputs(ctx context.Context, t target.Target) ([]outsideInput, error) {
	clean := p.fresh()
	clean.env = p.env.Clean()
	clean.Flags.Args = nil
	committed, err := clean.TargetAt(ctx, cmp.Or(p.Revision, "HEAD"), t)
	readable := err == nil
	if readable && isSameBuild(committed, t) {
		return nil, nil
	}

	var all reads
	for _, each := range target.WithAncestors([]target.Target{t}) {
		own := p.readsOf(p.keyed[each.ID()])
		all.files = append(all.files, own.files...)
		all.variables = append(all.variables, own.variables...)
		all.flags = append(all.flags, own.flags...)
	}
	var inputs []outsideInput
	if p.Revision == "" {
		names, err := p.Uncommitted(ctx, all.files)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			inputs = append(inputs, outsideInput(name))
		}
	}
	for _, name := range all.variables {
		inputs = append(inputs, outsideInput("$"+name))
	}
	for _, flag := range all.flags {
		inputs = append(inputs, outsideInput(flag))
	}
	// A commit cannot be read for a submodule, which vouches for its files all the same.
	if inputs == nil && readable {
		inputs = append(inputs, somethingElse)
	}
	return inputs, nil
}

// isSameBuild also compares the args that are outside the key, which reach the image all the same.
func isSameBuild(a, b target.Target) bool {
	sameArgs := func(a, b target.Build) bool { return maps.Equal(a.Analysis.BuilderArgs, b.Analysis.BuilderArgs) }
	return a.Key == b.Key &&
		slices.EqualFunc(a.Recipe.Builds, b.Recipe.Builds, sameArgs) &&
		slices.EqualFunc(a.Parents, b.Parents, isSameBuild)
}

// readsOf returns all that an image's description and its build have read.
func (p *Project) readsOf(image *cell) reads {
	all := reads{
		files:     slices.Concat(p.described, image.reads.files, p.buildFiles(image.Target)),
		variables: slices.Clone(image.reads.variables),
	}
	if read := p.adopted.images[image.Name].Reads; read != nil {
		files, variables := read()
		all.files = append(all.files, files...)
		all.variables = append(all.variables, variables...)
	}
	for _, b := range image.Recipe.Builds {
		for name := range p.Flags.Args {
			if _, used := b.Analysis.BuilderArgs[name]; used {
				all.flags = append(all.flags, "--build-arg "+name)
			}
		}
	}
	return all
}

// buildFiles returns where on disk the files are that a target's builder gets.
func (p *Project) buildFiles(t target.Target) []string {
	var paths []string
	for _, b := range t.Recipe.Builds {
		paths = append(paths, p.OnDisk(b.Options.Name))
	}
	p.eachBuildFile(t, func(onDisk string, file dockerctx.File) {
		if file.Kind != dockerctx.Folder {
			paths = append(paths, onDisk)
		}
	})
	return paths
}

// eachBuildFile visits the files and folders that a target's builder gets from the work tree.
func (p *Project) eachBuildFile(t target.Target, visit func(onDisk string, file dockerctx.File)) {
	if p.Revision != "" {
		return
	}
	for _, b := range t.Recipe.Builds {
		for i, selection := range b.Selections {
			p.eachSelected(b.Folders[i], b.Contexts[i].Includes, selection.Files, visit)
		}
	}
	if script := t.Recipe.Script; script != nil {
		p.eachSelected(p.top, nil, script.Files.Files, visit)
	}
}

func (p *Project) eachSelected(
	folder string, includes []dockerctx.Include, files []dockerctx.File, visit func(string, dockerctx.File),
) {
	origins := map[string]string{".": folder}
	for _, include := range includes {
		origins[include.To] = filepath.Join(p.top, include.From)
	}
	for _, file := range files {
		at := file.Path
		for origins[at] == "" {
			at = path.Dir(at)
		}
		rel, _ := filepath.Rel(at, file.Path) // One is below the other.
		visit(filepath.Join(origins[at], rel), file)
	}
}
