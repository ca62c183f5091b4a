package project

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/config"
)

// Image is one image, or one cell of a matrix.
type Image struct {
	Name    string
	Variant string
	Values  config.Cell

	// The rest is set once its key is known.
	Key         hashing.Key
	Inputs      hashing.Inputs
	Ref         cache.Ref
	Notes       []string // what the analysis could not know
	Builds      []*Build // one for each platform, if a Dockerfile builds it
	Script      *Script  // if a script does
	Parents     []*Image
	Depth       int // the length of the longest line of parents
	Settings    build.Settings
	Compression cache.Compression
	Delta       bool

	line     int
	declared config.Image // with its templates
	spec     config.Image // rendered, with the flags
	folder   string       // its context, in the tree
	fixedTag string       // when it was asked for by its whole reference
	keying   bool
}

// ID returns NAME or NAME:VARIANT, by which commands take the image.
func (i *Image) ID() string { return strings.TrimSuffix(i.Name+":"+i.Variant, ":") }

// Tag returns one of imgkey's tags of this image.
func (i *Image) Tag(kind cache.TagKind, id string) cache.Ref {
	return i.Ref.With(cache.Tag{Kind: kind, Variant: i.Variant, ID: id}.String())
}

func (i *Image) at() config.Text { return config.Text{Value: i.ID(), Line: i.line} }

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

// Images selects images and computes their keys, and those of their parents. No name means all.
func (p *Project) Images(ctx context.Context, names ...string) ([]*Image, error) {
	images, err := p.Select(names...)
	if err != nil {
		return nil, err
	}
	defer p.saveMemos()
	for _, image := range images {
		if err := p.key(ctx, image, nil); err != nil {
			return nil, err
		}
	}
	return images, nil
}

// key computes an image's key and reference. chain holds the children that are waiting for it.
func (p *Project) key(ctx context.Context, image *Image, chain []string) error {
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
		collect = func(ctx context.Context, image *Image) error { return p.collectBuilds(ctx, image, chain) }
	}
	image.Inputs, image.Builds, image.Parents = nil, nil, nil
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
		tree, err := p.TreeHash(ctx, image)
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
	image.Key = key
	return nil
}

// prepare renders an image's settings, checks them, and finds its folder.
func (p *Project) prepare(image *Image) (err error) {
	if !syntax().name.MatchString(image.Name) || len(p.Repo(image.Name)) > maxRepository {
		return image.at().Errorf("%q cannot name an image: use lower-case letters and digits, joined by . _ - or /", image.Name)
	}
	if image.spec, err = p.render(image); err != nil {
		return err
	}
	spec := &image.spec
	p.applyFlags(spec)
	if !p.Configured() && spec.Dockerfile.Value == "" && spec.Script.Value == "" {
		spec.Script.Value = p.defaultScript()
	}
	if err := checkKind(image.at(), *spec); err != nil {
		return err
	}
	if spec.Context.Value == "" {
		spec.Context = config.Text{Value: DefaultContext, Line: image.line}
		if spec.Script.Value != "" {
			spec.Context.Value = p.OnDisk(spec.Script.Value + "/..")
		}
	}
	if image.folder, err = p.folder(spec.Context); err != nil {
		return err
	}
	image.Settings = build.Settings{
		Secrets: values(spec.Secrets), SSH: values(spec.SSH), CacheFrom: values(spec.CacheFrom), CacheTo: values(spec.CacheTo),
		Network: spec.Network.Value, ShmSize: spec.ShmSize.Value,
	}
	if image.Compression = cache.Compression(spec.Compression.Value); image.Compression == "" {
		image.Compression = cache.Gzip
		if p.Configured() && spec.Script.Value == "" {
			image.Compression = cache.Zstd
		}
	} else if image.Compression != cache.Gzip && image.Compression != cache.Zstd {
		return spec.Compression.Errorf("compression is %q: it takes zstd or gzip", image.Compression)
	}
	if image.Delta = spec.Layers.Value == "delta"; !image.Delta && spec.Layers.Value != "" && spec.Layers.Value != "as-built" {
		return spec.Layers.Errorf("layers is %q: it takes delta or as-built", spec.Layers.Value)
	}
	return nil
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
