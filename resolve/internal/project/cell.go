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

	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/build"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// cell is one image, or one cell of a matrix, on its way to being a target.
type cell struct {
	target.Target // whole once it has its key

	values   config.Cell
	origin   config.Text  // its name, where the config has that
	declared config.Image // with its templates
	spec     config.Image // rendered, with the flags
	reads    reads        // noted as they are read
	folder   string       // its context, in the tree
	fixedTag string       // when it was asked for by its whole reference
	modes    dockerctx.Modes
	hidesGit bool
	keying   bool
}

func (c *cell) at() config.Text { return c.origin.With(c.ID()) }

var (
	nameSyntax = sync.OnceValue(func() *regexp.Regexp {
		const part = `[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*`
		return regexp.MustCompile(`^` + part + `(?:/` + part + `)*$`)
	})
	tagSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.-]*$`) })
)

// The limits of the distribution spec.
const (
	maxTag        = 128
	maxRepository = 255
)

func checkTag(at config.Text, tag string) error {
	if !tagSyntax().MatchString(tag) {
		return at.Errorf("%q cannot be a tag: one holds only letters, digits and _ . -, and starts with no . or -; "+
			"for a version use .Release", tag)
	}
	if len(tag) > maxTag {
		return at.Errorf("the tag %s has %d characters, and registries allow %d: shorten it", tag, len(tag), maxTag)
	}
	return nil
}

// Repo returns the repository of the images of this name.
func (p *Project) Repo(name string) string { return cmp.Or(p.Registry, "localhost") + "/" + name }

// Targets selects images and computes their keys, and those of their parents. No name means all. An image that is
// broken does not stop the others, so there may be both targets and an error.
func (p *Project) Targets(ctx context.Context, names ...string) ([]target.Target, error) {
	cells, err := p.selectCells(names...)
	if err != nil {
		return nil, err
	}
	defer p.saveMemos()

	var targets []target.Target
	var problems []error
	told := map[string]bool{}
	for _, image := range cells {
		err := p.key(ctx, image, nil)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			targets = append(targets, image.Target)
		case len(cells) == 1:
			return nil, err
		case !told[err.Error()]: // Cells and children mostly share a fault.
			told[err.Error()] = true
			problems = append(problems, fmt.Errorf("%s: %w", image.ID(), err))
		}
	}
	return targets, errors.Join(problems...)
}

// Check finds what is wrong with the names and settings of all images. It reads no Dockerfile.
func (p *Project) Check() error {
	cells, err := p.selectCells()
	if err != nil {
		return err
	}
	for _, image := range cells {
		if err := p.prepare(image); err != nil {
			return err
		}
		if err := checkTag(image.at(), image.Tag(cache.KeyTag, strings.Repeat("0", 40)).Tag); err != nil {
			return err
		}
	}
	return nil
}

// Whole returns the target of which this one is a part.
func (p *Project) Whole(part target.Target) target.Target { return p.keyed[part.ID()].Target }

// Values returns the values of a target's matrix cell.
func (p *Project) Values(t target.Target) config.Cell { return p.keyed[t.ID()].values }

// key computes an image's key and reference. chain holds the children that are waiting for it.
func (p *Project) key(ctx context.Context, image *cell, chain []string) (err error) {
	chain = append(chain, image.ID())
	if image.keying {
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
	if image.spec.Script.Value != "" {
		err = p.collectScript(ctx, image)
	} else {
		err = p.collectBuilds(ctx, image, chain)
	}
	if err != nil {
		return err
	}
	slices.Sort(image.Notes)
	image.Notes = slices.Compact(image.Notes)

	key := image.Inputs.Key()
	image.Ref = cache.Ref{Repo: p.Repo(image.Name)}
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
	if isPinned := digest.Digest(image.Ref.Tag).Validate() == nil; !isPinned {
		if err := checkTag(image.at(), image.Ref.Tag); err != nil {
			return err
		}
	}
	image.Key = key
	p.keyed[image.ID()] = image
	return nil
}

// CheckName refuses a name that no repository can have.
func (p *Project) CheckName(name string) error {
	if !nameSyntax().MatchString(name) || len(p.Repo(name)) > maxRepository {
		return fault.Invalid("%q cannot name an image: use lower-case letters and digits, joined by . _ - or /", name)
	}
	return nil
}

// prepare starts an image afresh: it renders its settings, checks them, and finds its folder.
func (p *Project) prepare(image *cell) (err error) {
	image.Target = target.Target{Name: image.Name, Variant: image.Variant}
	if err := p.CheckName(image.Name); err != nil {
		return image.at().Errorf("%w", err)
	}
	theirs, adopted := p.adopted.images[image.Name]
	if theirs.Refused != nil {
		return theirs.Refused
	}
	image.hidesGit = adopted
	image.reads = reads{}

	image.spec, err = p.render(image)
	if err != nil {
		return err
	}
	p.applyFlags(&image.spec)
	p.applyDefaults(image)
	if err := checkKind(image.at(), image.spec); err != nil {
		return err
	}
	if err := checkAnnotations(image.spec.Annotations); err != nil {
		return err
	}
	image.folder, err = p.folder(image.spec.Context, p.contextRemedy(image))
	if err != nil {
		return err
	}
	return p.describe(image)
}

// applyDefaults finds the script and the context of an image that names none.
func (p *Project) applyDefaults(image *cell) {
	spec := &image.spec
	if !p.Configured() && spec.Dockerfile.Value == "" && spec.Script.Value == "" {
		spec.Script.Value = p.defaultScript()
	}
	if spec.Context.Value != "" {
		return
	}
	spec.Context = image.origin.With(DefaultContext)
	if spec.Script.Value != "" {
		spec.Context.Value = p.OnDisk(spec.Script.Value + "/..")
	} else if p.Flags.Dockerfile != "" {
		spec.Context.Value = p.defaultContext()
		image.hidesGit = spec.Context.Value != DefaultContext
	}
}

// describe fills in all of a target that is outside its key.
func (p *Project) describe(image *cell) (err error) {
	spec := image.spec
	image.Recipe.Folder = filepath.Join(p.top, image.folder)
	image.Recipe.Settings = func(ctx context.Context) (build.Settings, error) { return p.builderSettings(ctx, image) }
	image.Recipe.CheckModes = func(ctx context.Context) error { return p.checkModes(ctx, image) }
	image.LocalTags = values(spec.LocalTags)
	image.Labels = p.labelsDigest(image)
	image.Test = values(spec.Test)
	if len(image.Test) == 1 {
		image.Test = []string{"sh", "-ec", image.Test[0]}
	}
	image.Recipe.Attest, err = attestations(spec)
	if err != nil {
		return err
	}
	image.Run, err = p.runSettings(spec.Run)
	if err != nil {
		return err
	}
	image.Run.Network = spec.Network.Value
	image.BuildCache, err = buildCache(spec)
	if err != nil {
		return err
	}
	image.Packing, err = p.packing(spec)
	return err
}
