package project

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/dockerctx/shellscan"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Scan reads a script that runs in folder. Both are paths of the config.
func (p *Project) Scan(script, folder string) (shellscan.Findings, error) {
	return shellscan.Scan(shellscan.Options{
		Tree:   p.tree,
		Root:   p.inTree("."),
		Folder: p.inTree(folder),
		Script: p.inTree(script),
	})
}

func (p *Project) scriptNamesHint() string {
	if names := p.KnownNames(); len(names) > 0 {
		return "; it knows " + strings.Join(names, ", ")
	}
	return ""
}

// collectScript puts into the key a script's folder, and all else that it is known to read.
func (p *Project) collectScript(ctx context.Context, image *cell) error {
	at := image.spec.Script
	findings, err := p.Scan(at.Value, p.Show(image.folder))
	if dockerctx.IsAbsent(err) {
		return at.Errorf("there is no script at %s in %s: correct `script` or --script",
			p.Show(p.inTree(at.Value)), p.where())
	}
	if err != nil {
		return err
	}
	image.Notes = findings.Warnings
	image.modes = dockerctx.ModesLike(p.tree, p.inTree(at.Value))
	s := &scriptInputs{project: p, image: image, findings: findings}
	if err := s.collect(ctx); err != nil {
		return err
	}
	image.Recipe.Script = &target.Script{
		Path:       p.inTree(at.Value),
		Root:       p.inTree("."),
		Folder:     image.folder,
		Top:        p.top,
		Files:      dockerctx.Selection{Tree: p.tree, Files: s.files},
		Known:      findings.Accepts(image.ID(), image.Name, cmp.Or(image.Variant, image.Name)),
		Names:      findings.Names,
		Outside:    s.visible,
		Leavings:   s.leavings,
		Repository: p.Excerpt,
	}

	relative, _ := filepath.Rel(image.Recipe.Folder, p.OnDisk(at.Value)) // Both are absolute.
	image.Inputs.Add(hashing.Script, relative, image.ID())
	p.addVariables(image)
	inside, outside := s.asKeyed()
	image.Inputs.AddFiles(hashing.File, ".", inside)
	image.Inputs.AddFiles(hashing.Input, ".", outside)
	return nil
}

func (p *Project) addVariables(image *cell) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(values(image.spec.Env)))) {
		digest := "unset"
		if value, set := p.env.Lookup(name); set {
			digest = hashing.Text(value)
			image.reads.variables = append(image.reads.variables, name)
		}
		image.Inputs.Add(hashing.Env, name, digest)
	}
}

// scriptInputs gathers the files of a script's key, by their paths in the tree.
type scriptInputs struct {
	project  *Project
	image    *cell
	findings shellscan.Findings

	files    []dockerctx.File
	visible  []string // the paths outside its folder that it visibly reads, as the user would write them
	leavings []string // what an earlier run has left in its folder
}

func (s *scriptInputs) collect(ctx context.Context) error {
	p := s.project
	var declared []string
	for _, input := range s.image.spec.Inputs {
		found, err := p.matches(input, "inputs")
		if err != nil {
			return err
		}
		declared = append(declared, found...)
	}
	if err := s.addFolder(ctx, declared); err != nil {
		return err
	}
	reads := append(slices.Clone(s.findings.Reads), p.inTree(s.image.spec.Script.Value))
	for _, file := range s.files {
		if file.Kind == dockerctx.Link && p.Has(p.Show(file.Path)) {
			reads = append(reads, file.Path)
		}
	}
	for i, name := range slices.Concat(reads, declared) {
		if err := s.addOutside(name, i < len(reads)); err != nil {
			return err
		}
	}
	s.image.modes.Apply(s.files)
	s.files = dockerctx.Sorted(slices.DeleteFunc(s.files, isIrrelevant))
	return p.digest(ctx, s.image.folder, dockerctx.Selection{Tree: p.tree, Files: s.files})
}

// isIrrelevant is true of git's own files, and of plain folders, which git does not keep and a script may make.
func isIrrelevant(file dockerctx.File) bool {
	return file.Kind == dockerctx.Folder && file.Mode == 0 || strings.Contains("/"+file.Path+"/", "/.git/")
}

// addFolder adds the script's own folder, less what an earlier run has left there and nobody has declared.
func (s *scriptInputs) addFolder(ctx context.Context, declared []string) error {
	files, err := dockerctx.Walk(s.project.tree, s.image.folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		left, err := s.isLeaving(ctx, file)
		if err != nil {
			return err
		}
		if left && !slices.Contains(declared, file.Path) {
			name, _ := dockerctx.Within(s.image.folder, file.Path)
			s.leavings = append(s.leavings, name)
		} else {
			s.files = append(s.files, file)
		}
	}
	return nil
}

// addOutside adds what a path leads to outside the script's folder, and the links on the way there.
func (s *scriptInputs) addOutside(name string, visible bool) error {
	p := s.project
	links, end, err := dockerctx.Trace(p.tree, name)
	if err != nil {
		return p.readError(name, err)
	}
	files := append(slices.Clip(links), end)
	if !s.inFolder(end) {
		if visible {
			s.visible = append(s.visible, p.Show(end.Path))
		}
		if end.Kind == dockerctx.Folder {
			below, err := dockerctx.Walk(p.tree, end.Path)
			if err != nil {
				return err
			}
			files = append(files, below...)
		}
	}
	s.files = append(s.files, slices.DeleteFunc(files, s.inFolder)...)
	return nil
}

func (s *scriptInputs) inFolder(file dockerctx.File) bool {
	_, within := dockerctx.Within(s.image.folder, file.Path)
	return within
}

// asKeyed returns the files under the names that they have in the key: by their paths in the script's folder, or
// else in the project.
func (s *scriptInputs) asKeyed() (inside, outside []dockerctx.File) {
	for _, file := range s.files {
		if name, within := dockerctx.Within(s.image.folder, file.Path); within {
			file.Path = path.Clean(name)
			inside = append(inside, file)
		} else {
			file.Path = s.project.Show(file.Path)
			outside = append(outside, file)
		}
	}
	return inside, dockerctx.Sorted(outside)
}
