package project

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/dockerctx/shellscan"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// script is a build script that is being read.
type script struct {
	target.Script
	Findings shellscan.Findings
	tree     dockerctx.Tree
	folder   string
}

// Scan reads a script that runs in folder. Both are paths of the config.
func (p *Project) Scan(script, folder string) (shellscan.Findings, error) {
	return shellscan.Scan(shellscan.Options{Tree: p.tree, Root: p.inTree("."), Folder: p.inTree(folder), Script: p.inTree(script)})
}

func (p *Project) scriptNamesHint() string {
	if names := p.KnownNames(); len(names) > 0 {
		return "; it knows " + strings.Join(names, ", ")
	}
	return ""
}

func (p *Project) collectScript(ctx context.Context, image *cell) error {
	at := image.spec.Script
	findings, err := p.Scan(at.Value, p.Show(image.folder))
	if dockerctx.IsAbsent(err) {
		return at.Errorf("there is no script at %s in %s: correct `script` or --script", p.Show(p.inTree(at.Value)), p.where())
	} else if err != nil {
		return err
	}
	s := &script{Findings: findings, tree: p.tree, folder: image.folder}
	s.Known, s.Names = findings.Accepts(image.ID(), image.Name, cmp.Or(image.Variant, image.Name)), findings.Names
	s.Drops = func(name string) bool { return s.dropAt(name).possible }
	s.Changes = func(ctx context.Context) ([]string, error) { return p.changes(ctx, image) }
	if p.Revision == "" {
		s.Path = p.OnDisk(at.Value)
	}
	image.Recipe.Script, image.Notes = &s.Script, findings.Warnings

	inside := dockerctx.Selection{Tree: dockerctx.Sub(p.tree, image.folder)}
	if inside.Files, err = dockerctx.Walk(inside.Tree, "."); err != nil {
		return err
	}
	inside.Files = slices.DeleteFunc(inside.Files, func(file dockerctx.File) bool { return !counts(file) })
	if inside.Files, err = s.withoutDropped(ctx, inside.Files); err != nil {
		return err
	}

	reads := append(slices.Clone(findings.Reads), p.inTree(at.Value))
	for _, file := range inside.Files {
		if file.Kind == dockerctx.Link && p.Has(p.Show(path.Join(image.folder, file.Path))) {
			reads = append(reads, path.Join(image.folder, file.Path))
		}
	}
	outside, err := p.outsideFiles(image, reads)
	if err != nil {
		return err
	}
	relative, _ := filepath.Rel(image.Recipe.Folder, p.OnDisk(at.Value)) // Both are absolute.
	image.Inputs.Add(hashing.Script, relative, image.ID())
	for _, name := range slices.Compact(slices.Sorted(slices.Values(values(image.spec.Env)))) {
		digest := "unset"
		if value, set := p.env.Lookup(name); set {
			digest = hashing.Text(value)
			image.reads.variables = append(image.reads.variables, name)
		}
		image.Inputs.Add(hashing.Env, name, digest)
	}
	image.Inputs.AddFiles(hashing.File, ".", inside.Files)
	image.Inputs.AddFiles(hashing.Input, ".", outside.Files)
	return cmp.Or(p.digest(ctx, image.folder, inside), p.digest(ctx, image.folder, outside))
}

// counts leaves out folders, which git does not keep and a script may make, and git's own files.
func counts(file dockerctx.File) bool {
	return file.Kind != dockerctx.Folder && !strings.Contains("/"+file.Path+"/", "/.git/")
}

// outsideFiles selects the declared inputs, and what the paths that the script reads lead to outside its folder.
func (p *Project) outsideFiles(image *cell, reads []string) (dockerctx.Selection, error) {
	visible := len(reads)
	for _, input := range image.spec.Inputs {
		found, err := p.matches(input, "inputs")
		if err != nil {
			return dockerctx.Selection{}, err
		}
		reads = append(reads, found...)
	}
	selection := dockerctx.Selection{Tree: configTree{p.tree, p}}
	for i, name := range reads {
		at, entry, err := dockerctx.Follow(p.tree, name)
		if err != nil {
			return selection, fmt.Errorf("reading %s: %w", p.Show(name), err)
		}
		if _, inFolder := dockerctx.Within(image.folder, at); inFolder {
			continue
		}
		if i < visible {
			image.Recipe.Script.Outside = append(image.Recipe.Script.Outside, p.Show(at))
		}
		files := []dockerctx.File{{Path: at, Entry: entry}}
		if entry.Kind == dockerctx.Folder {
			if files, err = dockerctx.Walk(p.tree, at); err != nil {
				return selection, err
			}
		}
		for _, file := range files {
			_, inFolder := dockerctx.Within(image.folder, file.Path)
			if file.Path = p.Show(file.Path); counts(file) && !inFolder {
				selection.Files = append(selection.Files, file)
			}
		}
	}
	selection.Files = dockerctx.Sorted(selection.Files)
	return selection, nil
}

// configTree opens files by their paths in the config, which unlike a tree's may start with "..".
type configTree struct {
	dockerctx.Tree
	project *Project
}

func (t configTree) Open(name string) (io.ReadCloser, error) {
	return t.Tree.Open(t.project.inTree(name))
}

// changes is safe for concurrent use.
func (p *Project) changes(ctx context.Context, image *cell) ([]string, error) {
	again := &cell{Target: target.Target{Name: image.Name, Variant: image.Variant, Recipe: image.Recipe}, spec: image.spec, folder: image.folder}
	if err := p.fresh().collectScript(ctx, again); err != nil || again.Inputs.Key() == image.Key {
		return nil, err
	}
	return again.Inputs.Diff(image.Inputs.SummaryLike(nil)), nil
}
