package project

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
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
		names = p.Names()
	}
	if len(names) == 0 {
		return nil, fault.Invalid("a build script needs the image's name, as in `imgkey resolve NAME`%s", p.scriptNamesHint())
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
				taken[image] = true
				images = append(images, image)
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

// find returns the images that NAME, NAME:VARIANT or a whole reference stands for.
func (p *Project) find(id string) ([]*cell, error) {
	if p.cells[id] != nil {
		return p.cells[id], nil
	}
	if rest, ok := strings.CutPrefix(id, p.Registry+"/"); ok && p.Registry != "" {
		return p.findByReference(id, cache.ParseRef(rest))
	}
	name, variant, _ := strings.Cut(id, ":")
	if isOwnTag(variant) {
		return nil, fault.Invalid("%s names one of imgkey's tags, and not an image or a variant: "+
			"give its whole reference, %s:%s", id, p.Repo(name), variant)
	}
	if !p.Configured() {
		return p.renamed(id, &cell{}, name, variant, ""), nil
	}
	if cells := p.withVariants(id); cells != nil {
		return cells, nil
	}
	if variant == "" {
		return p.expand(name)
	}
	return p.findVariant(id, name, variant)
}

// isOwnTag lets a variant end in "-last", as a branch's name may.
func isOwnTag(variant string) bool {
	switch cache.ParseTag(variant).Kind {
	case cache.OtherTag, cache.TreeTag:
		return false
	case cache.LastTag:
		return variant == "last"
	default:
		return true
	}
}

// findByReference returns an image under a reference of the project's registry, which is used as it is.
func (p *Project) findByReference(id string, ref cache.Ref) ([]*cell, error) {
	variant := cache.ParseTag(ref.Tag).Variant
	found, err := p.find(strings.TrimSuffix(ref.Repo+":"+variant, ":"))
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, fault.Invalid("%s is a matrix: name a cell as %s:VARIANT", id, ref.Repo)
	}
	return p.renamed(id, found[0], ref.Repo, variant, cmp.Or(ref.Tag, "latest")), nil
}

// findVariant returns a cell of a matrix, or else an image with no variant of its own under this one.
func (p *Project) findVariant(id, name, variant string) ([]*cell, error) {
	cells, err := p.expand(name)
	if errors.Is(err, ErrUnknownImage) {
		// ExecuTorch's ci-image:NAME keeps all its images in one repository.
		if cells, err := p.expand(variant); err == nil && cells[0].Variant == "" {
			return p.renamed(id, cells[0], name, variant, ""), nil
		}
	}
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, image := range cells {
		switch image.Variant {
		case variant:
			return []*cell{image}, nil
		case "":
			return p.renamed(id, image, name, variant, ""), nil
		}
		ids = append(ids, image.ID())
	}
	return nil, fault.Invalid("%w %s: %s", ErrUnknownImage, id, ui.Suggest(id, ids))
}

// withVariants finds the images that the config itself calls NAME:VARIANT, by that or by NAME.
func (p *Project) withVariants(id string) (cells []*cell) {
	for _, image := range p.Config.Images {
		full := image.Name.Value
		name, variant, hasVariant := strings.Cut(full, ":")
		byName := name == id && !slices.Contains(p.Names(), id)
		if hasVariant && (full == id || byName) {
			if p.cells[full] == nil {
				p.renamed(full, &cell{origin: image.Name, declared: image.Value}, name, variant, "")
			}
			cells = append(cells, p.cells[full]...)
		}
	}
	return cells
}

// renamed returns an image that is built as like is, and published under another name.
func (p *Project) renamed(id string, like *cell, name, variant, tag string) []*cell {
	p.cells[id] = []*cell{{
		Target:   target.Target{Name: name, Variant: variant},
		values:   like.values,
		origin:   like.origin,
		declared: like.declared,
		fixedTag: tag,
	}}
	return p.cells[id]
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
	return slices.DeleteFunc(found.Listed, func(name string) bool { return !nameSyntax().MatchString(name) })
}
