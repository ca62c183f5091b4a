package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// cell is one image, or one cell of a matrix, on its way to being a target.
type cell struct {
	target.Target // whole once it has its key
	values        config.Cell
	line          int
	declared      config.Image // with its templates
	spec          config.Image // rendered, with the flags
	folder        string       // its context, in the tree
	fixedTag      string       // when it was asked for by its whole reference
	hidesGit      bool
	keying        bool
}

func (c *cell) at() config.Text { return config.Text{Value: c.ID(), Line: c.line} }

var syntax = sync.OnceValue(func() (s struct{ name, tag *regexp.Regexp }) {
	const part = `[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*`
	s.name, s.tag = regexp.MustCompile(`^`+part+`(?:/`+part+`)*$`), regexp.MustCompile(`^\w[\w.-]*$`)
	return s
})

const (
	maxTag        = 128
	maxRepository = 255
)

func checkTag(at config.Text, tag string) error {
	switch {
	case !syntax().tag.MatchString(tag):
		return at.Errorf("%q cannot be a tag: one holds only letters, digits and _ . -, and starts with no . or -; for a version use .Release", tag)
	case len(tag) > maxTag:
		return at.Errorf("the tag %s has %d characters, and registries allow %d: shorten it", tag, len(tag), maxTag)
	}
	return nil
}

// Repo returns the repository of the images of this name.
func (p *Project) Repo(name string) string { return cmp.Or(p.Registry, "localhost") + "/" + name }

// Targets selects images and computes their keys, and those of their parents. No name means all. An image that is
// broken does not stop the others, so there may be both targets and an error.
func (p *Project) Targets(ctx context.Context, names ...string) (targets []target.Target, err error) {
	cells, err := p.selectCells(names...)
	if err != nil {
		return nil, err
	}
	defer p.saveMemos()
	var problems []error
	told := map[string]bool{}
	for _, image := range cells {
		switch err := p.key(ctx, image, nil); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			targets = append(targets, image.Target)
		case len(cells) == 1:
			return nil, err
		case !told[err.Error()]: // Cells and children mostly share a fault.
			told[err.Error()], problems = true, append(problems, fmt.Errorf("%s: %w", image.ID(), err))
		}
	}
	return targets, errors.Join(problems...)
}

// Check finds what is wrong with the names and settings of all images. It reads no Dockerfile.
func (p *Project) Check() error {
	cells, err := p.selectCells()
	for _, image := range cells {
		if err == nil {
			err = cmp.Or(p.prepare(image), checkTag(image.at(), image.Tag(cache.KeyTag, strings.Repeat("0", 40)).Tag))
		}
	}
	return err
}

// Whole returns the target of which this one is a part.
func (p *Project) Whole(part target.Target) target.Target { return p.keyed[part.ID()].Target }

// Values returns the values of a target's matrix cell.
func (p *Project) Values(t target.Target) config.Cell { return p.keyed[t.ID()].values }

// key computes an image's key and reference. chain holds the children that are waiting for it.
func (p *Project) key(ctx context.Context, image *cell, chain []string) error {
	if chain = append(chain, image.ID()); image.keying {
		return image.at().Errorf("the images form a cycle, %s: an image cannot build on itself", strings.Join(chain, " → "))
	}
	if image.Key != "" {
		return nil
	}
	image.keying = true
	defer func() { image.keying = false }()

	if err := p.prepare(image); err != nil {
		return err
	}
	collect := p.collectScript
	if image.spec.Script.Value == "" {
		collect = func(ctx context.Context, image *cell) error { return p.collectBuilds(ctx, image, chain) }
	}
	image.Inputs, image.Parents, image.Notes = nil, nil, nil
	if err := collect(ctx, image); err != nil {
		return err
	}
	slices.Sort(image.Notes)
	key := image.Inputs.Key()
	image.Notes, image.Ref = slices.Compact(image.Notes), cache.Ref{Repo: p.Repo(image.Name)}
	switch {
	case image.fixedTag != "":
		image.Ref.Tag = image.fixedTag
	case p.KeyMode == GitTreeKeys:
		tree, err := p.TreeHash(ctx, image.Target)
		if err != nil {
			return err
		}
		image.Ref = image.Tag(cache.TreeTag, tree)
	default:
		image.Ref = image.Tag(cache.KeyTag, key.Hex())
	}
	if err := checkTag(image.at(), image.Ref.Tag); err != nil {
		return err
	}
	image.Key, p.keyed[image.ID()] = key, image
	return nil
}

// prepare renders an image's settings, checks them, and finds its folder.
func (p *Project) prepare(image *cell) (err error) {
	if !syntax().name.MatchString(image.Name) || len(p.Repo(image.Name)) > maxRepository {
		return image.at().Errorf("%q cannot name an image: use lower-case letters and digits, joined by . _ - or /", image.Name)
	}
	theirs, adopted := p.adopted.images[image.Name]
	if image.hidesGit = adopted; theirs.Refused != nil {
		return theirs.Refused
	}
	if image.spec, err = p.render(image); err != nil {
		return err
	}
	spec := &image.spec
	p.applyFlags(spec)
	if !p.Configured() && spec.Dockerfile.Value == "" && spec.Script.Value == "" {
		spec.Script.Value = p.defaultScript()
	}
	if err := cmp.Or(checkKind(image.at(), *spec), checkAnnotations(spec.Annotations)); err != nil {
		return err
	}
	if spec.Context.Value == "" {
		spec.Context = config.Text{Value: DefaultContext, Line: image.line}
		if spec.Script.Value != "" {
			spec.Context.Value = p.OnDisk(spec.Script.Value + "/..")
		} else if p.Flags.Dockerfile != "" {
			spec.Context.Value = p.defaultContext()
			image.hidesGit = spec.Context.Value != DefaultContext
		}
	}
	if image.folder, err = p.folder(spec.Context, p.contextRemedy(image)); err != nil {
		return err
	}
	image.Recipe = target.Recipe{Folder: filepath.Join(p.top, image.folder), Settings: p.settings(image)}
	image.LocalTags, image.Labelled = values(spec.LocalTags), len(spec.Labels)+len(spec.Annotations) > 0
	if image.Test = values(spec.Test); len(image.Test) == 1 {
		image.Test = []string{"sh", "-ec", image.Test[0]}
	}
	if image.Recipe.Attest, err = attestations(*spec); err != nil {
		return err
	}
	if image.Run, err = p.runSettings(spec.Run); err != nil {
		return err
	}
	image.Run.Network = spec.Network.Value
	image.Packing, err = p.packing(*spec)
	return err
}

func (p *Project) packing(spec config.Image) (target.Packing, error) {
	packing := target.Packing{
		Compression: cache.Compression(spec.Compression.Value), Delta: spec.Layers.Value == "delta", Legacy: p.KeyMode == GitTreeKeys || p.TreeTags,
	}
	lazy, err := spec.Lazy.Switch("lazy")
	switch packing.Lazy = lazy && !packing.Legacy; {
	case err != nil:
		return packing, err
	case lazy && packing.Compression == cache.Gzip:
		return packing, spec.Lazy.Errorf("a lazy image is compressed with zstd: leave out `compression: gzip`, or `lazy`")
	case !slices.Contains([]cache.Compression{"", cache.Gzip, cache.Zstd}, packing.Compression):
		return packing, spec.Compression.Errorf("compression is %q: it takes zstd or gzip", packing.Compression)
	case !slices.Contains([]string{"", "delta", "as-built"}, spec.Layers.Value):
		return packing, spec.Layers.Errorf("layers is %q: it takes delta or as-built", spec.Layers.Value)
	case packing.Legacy || packing.Compression == "" && !lazy && (!p.Configured() || !p.Has(config.FileName) || spec.Script.Value != ""):
		packing.Compression = cache.Gzip
	case packing.Compression == "":
		packing.Compression = cache.Zstd
	}
	return packing, nil
}

// values drops the empty texts, so that a template can leave an entry out.
func values(texts []config.Text) (list []string) {
	for _, text := range texts {
		if text.Value != "" {
			list = append(list, text.Value)
		}
	}
	return list
}
