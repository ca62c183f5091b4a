package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// ErrUnknownImage means that imgkey.yaml has no image of that name.
var ErrUnknownImage = errors.New("unknown image")

// defaultName is the name of an image that a lone Dockerfile builds.
const defaultName = "ci"

// IDs returns the images that the names stand for, each once. It computes no key. No name means all.
func (p *Project) IDs(names ...string) (ids []string, err error) {
	cells, err := p.selectCells(names...)
	for _, image := range cells {
		ids = append(ids, image.ID())
	}
	return ids, err
}

func (p *Project) selectCells(names ...string) ([]*cell, error) {
	if p.adopted.problem != nil {
		return nil, p.adopted.problem
	}
	if len(names) == 0 {
		if names = p.Names(); names == nil {
			return nil, fault.Invalid("a build script needs the image's name, as in `imgkey resolve NAME`%s", p.scriptNamesHint())
		}
	}
	var images []*cell
	taken := map[*cell]bool{}
	for _, name := range names {
		found, err := p.find(name)
		if err != nil {
			return nil, err
		}
		for _, image := range found {
			if !taken[image] {
				images, taken[image] = append(images, image), true
			}
		}
	}
	return images, nil
}

// Names returns the names of the project's images, or nil if only its script knows them.
func (p *Project) Names() (names []string) {
	switch {
	case p.Configured():
		for _, image := range p.Config.Images {
			names = append(names, image.Name.Value)
		}
	case p.Flags.Dockerfile != "" || cmp.Or(p.Flags.Script, p.defaultScript()) == "":
		names = []string{defaultName}
	}
	return names
}

// Exists reports whether there is anything here that describes an image.
func (p *Project) Exists() bool {
	return p.Configured() || p.adopted.problem != nil || p.Has(p.defaultContext())
}

func (p *Project) defaultContext() string {
	if context := p.Flags.Context; context != "" && !filepath.IsAbs(context) {
		return filepath.Join(p.Dir, context)
	}
	if file := p.Flags.Dockerfile; p.Flags.Context == "" && file != "" && !p.Has(DefaultContext) {
		return p.Dir // As for `docker build -f FILE .`
	}
	return cmp.Or(p.Flags.Context, DefaultContext)
}

func (p *Project) defaultScript() string {
	if script := path.Join(p.defaultContext(), "build.sh"); p.Has(script) {
		return script
	}
	return ""
}

func (p *Project) find(id string) ([]*cell, error) {
	if p.cells[id] != nil {
		return p.cells[id], nil
	}
	// A whole reference in this registry is used as it is.
	if rest, ok := strings.CutPrefix(id, p.Registry+"/"); ok && p.Registry != "" {
		ref := cache.ParseRef(rest)
		variant := cache.ParseTag(ref.Tag).Variant
		found, err := p.find(strings.TrimSuffix(ref.Repo+":"+variant, ":"))
		if err != nil || len(found) != 1 {
			return nil, cmp.Or(err, fault.Invalid("%s is a matrix: name a cell as %s:VARIANT", id, ref.Repo))
		}
		return p.renamed(id, found[0], ref.Repo, variant, cmp.Or(ref.Tag, "latest")), nil
	}
	name, variant, _ := strings.Cut(id, ":")
	if tag := cache.ParseTag(variant); tag.Kind != cache.OtherTag && tag.Kind != cache.TreeTag && (tag.Kind != cache.LastTag || variant == "last") {
		return nil, fault.Invalid("%s names one of imgkey's tags, and not an image or a variant: give its whole reference, %s:%s", id, p.Repo(name), variant)
	}
	if !p.Configured() {
		return p.renamed(id, &cell{}, name, variant, ""), nil
	}
	if cells := p.withVariants(id); cells != nil {
		return cells, nil
	}
	cells, err := p.expand(name)
	if errors.Is(err, ErrUnknownImage) && variant != "" {
		// ExecuTorch's ci-image:NAME keeps all its images in one repository.
		if cells, err := p.expand(variant); err == nil && cells[0].Variant == "" {
			return p.renamed(id, cells[0], name, variant, ""), nil
		}
	}
	if err != nil || variant == "" {
		return cells, err
	}
	var variants []string
	for _, image := range cells {
		if variants = append(variants, image.ID()); image.Variant == variant {
			return []*cell{image}, nil
		} else if image.Variant == "" {
			return p.renamed(id, image, name, variant, ""), nil
		}
	}
	return nil, fault.Invalid("%w %s: %s", ErrUnknownImage, id, ui.Suggest(id, variants))
}

// withVariants finds the images that the config itself calls NAME:VARIANT, by that or by NAME.
func (p *Project) withVariants(id string) (cells []*cell) {
	for _, image := range p.Config.Images {
		full := image.Name.Value
		if name, variant, named := strings.Cut(full, ":"); named && (full == id || name == id && !slices.Contains(p.Names(), id)) {
			if p.cells[full] == nil {
				p.renamed(full, &cell{line: image.Name.Line, declared: image.Value}, name, variant, "")
			}
			cells = append(cells, p.cells[full]...)
		}
	}
	return cells
}

// renamed returns an image that is built as like is, and published under another name.
func (p *Project) renamed(id string, like *cell, name, variant, tag string) []*cell {
	p.cells[id] = []*cell{{Target: target.Target{Name: name, Variant: variant}, values: like.values, line: like.line, declared: like.declared, fixedTag: tag}}
	return p.cells[id]
}

// expand returns the cells of an image of imgkey.yaml.
func (p *Project) expand(name string) ([]*cell, error) {
	if p.cells[name] != nil {
		return p.cells[name], nil
	}
	i := slices.Index(p.Names(), name)
	if i < 0 {
		return nil, fault.Invalid("%w %q: the project has none of that name; %s", ErrUnknownImage, name, ui.Suggest(name, p.Names()))
	}
	at, declared := p.Config.Images[i].Name, p.Config.Images[i].Value
	if len(declared.Matrix) > 0 && declared.Variant.Value == "" {
		return nil, at.Errorf(`%s has a matrix, so it needs a variant that names each cell, such as "cuda{{.Matrix.cuda}}"`, name)
	}
	cells := []config.Cell{{}}
	for _, matrix := range declared.Matrix {
		factor, err := p.matrixCells(matrix, true)
		if err == nil {
			cells, err = config.Product(at, cells, factor)
		}
		if err != nil {
			return nil, err
		}
	}
	var images []*cell
	taken := map[string]bool{}
	for _, values := range cells {
		variant, err := p.expandText(declared.Variant, p.templateData(values))
		if err != nil {
			return nil, err
		}
		if taken[variant] || variant == "" && len(cells) > 1 {
			return nil, declared.Variant.Errorf("the variant %q does not tell two cells of %s apart: put every axis in it", variant, name)
		}
		taken[variant] = true
		images = append(images, &cell{Target: target.Target{Name: name, Variant: variant}, values: values, line: at.Line, declared: declared})
	}
	p.cells[name] = images
	return images, nil
}

// matrixCells expands a matrix that is inline, shared by name, or in a file.
func (p *Project) matrixCells(matrix config.Matrix, mayBeShared bool) ([]config.Cell, error) {
	name := matrix.Name
	if name.Value == "" {
		return matrix.Cells()
	}
	if shared, ok := p.Config.Matrices[name.Value]; ok && mayBeShared {
		return p.matrixCells(shared, false)
	}
	text, err := p.read(name.Value)
	if dockerctx.IsAbsent(err) {
		return nil, name.Errorf("%q is neither a file nor one of the matrices %q", name.Value, slices.Sorted(maps.Keys(p.Config.Matrices)))
	} else if err != nil {
		return nil, err
	}
	if matrix, err = config.ParseMatrix(name.Value, text); err != nil {
		return nil, err
	}
	cells, err := matrix.Cells()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name.Value, err)
	}
	return cells, nil
}

// Children returns the images that name another as a context, with their keys.
func (p *Project) Children(ctx context.Context) ([]target.Target, error) {
	var names []string
	for _, image := range p.Config.Images {
		if image.Value.LocalTags != nil { // Then any FROM may name one.
			return p.Targets(ctx)
		}
		for _, value := range image.Value.Contexts {
			if kind, _ := splitContext(value.Value); kind == imageContext || strings.HasPrefix(value.Value, "{{") {
				names = append(names, image.Name.Value)
			}
		}
	}
	if names == nil {
		return nil, nil
	}
	return p.Targets(ctx, names...)
}

// KnownNames is Names, with those that a script visibly lists. It is empty where nothing describes an image.
func (p *Project) KnownNames() []string {
	if !p.Exists() {
		return nil
	}
	if names := p.Names(); names != nil {
		return names
	}
	script := cmp.Or(p.Flags.Script, p.defaultScript())
	found, _ := p.Scan(script, path.Dir(script)) // A script that cannot be read lists none.
	return slices.DeleteFunc(found.Listed, func(name string) bool { return !syntax().name.MatchString(name) })
}
