package project

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/toolfiles"
)

// evaluationLimit is far more than bake takes for any file.
const evaluationLimit = 2 * time.Minute

// adoption is what other tools' files have added to the config.
type adoption struct {
	images  map[string]toolfiles.Image
	problem error    // told only to who asks for an image
	found   []string // the files that nobody named
}

func (p *Project) reader() toolfiles.Reader {
	return toolfiles.Reader{Read: p.read, Commit: p.Revision != "", Memo: p.evaluated}
}

// describesItself reports whether there is no call to look for other tools' files.
func (p *Project) describesItself() bool {
	hasRecipe := slices.ContainsFunc(p.Config.Images, func(own config.Named[config.Image]) bool {
		image := own.Value.Over(p.Config.Defaults)
		return image.Context.Value+image.Dockerfile.Value+image.DockerfileInline.Value+image.Script.Value != ""
	})
	return hasRecipe || p.Has(DefaultContext) || p.Flags.describeOne() || len(p.namedFiles().All()) > 0
}

// contextRemedy says what to do if an image's folder does not exist.
func (p *Project) contextRemedy(image *cell) string {
	const name = "name the image's folder with `context` in " + config.FileName + ", as in `context: .`, or with --context"
	_, adopted := p.adopted.images[image.Name]
	switch {
	case adopted:
		return "correct the context of " + image.Name + " in the file that describes it"
	case len(p.adopted.images) > 0:
		return fmt.Sprintf("%s is not among the project's services and targets (%s); if it is an image of its own, %s",
			image.Name, ui.Suggest(image.Name, slices.Sorted(maps.Keys(p.adopted.images))), name)
	case !p.Exists() && !p.Flags.describeOne():
		return "add a Dockerfile, or a bake, compose or dev container file, or " + name
	}
	return name
}

// moveToFound makes the nearest folder that has such files the root, in a repository with no config.
func (p *Project) moveToFound() {
	for dir := p.Dir; dir != p.Root; dir = filepath.Dir(dir) {
		if files, dockerfile := p.reader().Discover(dir); dockerfile != "" || files.All() != nil {
			p.Root = dir
			return
		}
	}
}

// namedFiles returns those of the flags, or else those of the config.
func (p *Project) namedFiles() toolfiles.Files {
	each := func(names []string, onDisk func(string) string) (paths []string) {
		for _, name := range names {
			paths = append(paths, onDisk(name))
		}
		return paths
	}
	if f := p.Flags; len(f.theirFiles()) > 0 {
		return toolfiles.Files{WorkDir: p.Dir, Bake: each(f.Bake, p.local), Compose: each(f.Compose, p.local), DevContainer: each(f.DevContainer, p.local)}
	}
	c := p.Config
	return toolfiles.Files{WorkDir: p.Root, Bake: each(values(c.Bake), p.OnDisk), Compose: each(values(c.Compose), p.OnDisk), DevContainer: each(values(c.DevContainer), p.OnDisk)}
}

// adopt adds their images to the config, each under what the config says of the same name.
func (p *Project) adopt() {
	var theirs []toolfiles.Image
	files, dockerfile := p.namedFiles(), ""
	if p.discovers && !p.describesItself() {
		files, dockerfile = p.reader().Discover(p.Root)
		p.adopted.found = files.All()
	}
	switch {
	case dockerfile != "":
		p.adopted.found = []string{dockerfile}
		theirs = p.builtBy(filepath.Base(dockerfile))
	case files.All() != nil && !p.Flags.describeOne():
		ctx, cancel := context.WithTimeout(context.Background(), evaluationLimit)
		defer cancel()
		if theirs, p.adopted.problem = p.reader().Images(ctx, files); p.adopted.problem == nil && theirs == nil {
			p.adopted.problem = fault.Invalid("%s builds no image", p.show(p.inTree(files.All()[0])))
		}
	}
	p.adopted.images = map[string]toolfiles.Image{}
	for _, image := range theirs {
		p.adopted.images[image.Name] = image
		if i := slices.IndexFunc(p.Config.Images, func(own config.Named[config.Image]) bool { return own.Name.Value == image.Name }); i >= 0 {
			p.Config.Images[i].Value = p.Config.Images[i].Value.Over(image.Image)
		} else {
			p.Config.Images = append(p.Config.Images, config.Named[config.Image]{Name: config.Text{Value: image.Name}, Value: image.Image})
		}
	}
	for i, image := range p.Config.Images {
		p.Config.Images[i].Value = image.Value.Over(p.Config.Defaults)
	}
}

// builtBy returns the images of a Dockerfile at the root: those that the config has settings for, or else one.
func (p *Project) builtBy(dockerfile string) (images []toolfiles.Image) {
	names := []string{defaultName}
	if p.Configured() {
		names = p.Names()
	}
	for _, name := range names {
		images = append(images, toolfiles.Image{Name: name, Image: config.Image{Context: config.Text{Value: "."}, Dockerfile: config.Text{Value: dockerfile}}})
	}
	return images
}

// WithoutFlags returns the project as it is when no flag describes its images.
func (p *Project) WithoutFlags() (*Project, error) {
	plain := p.With(func(plain *Project) {
		plain.Flags, plain.Tiers, plain.adopted, plain.discovers = Flags{}, nil, adoption{}, true
	})
	return plain, plain.load()
}

// Found returns the files that describe the images, if imgkey has had to look for them.
func (p *Project) Found() (names []string) {
	for _, path := range p.adopted.found {
		names = append(names, p.show(p.inTree(path)))
	}
	return names
}

// siblingNamed returns the other image of the project that has a reference among its local tags, or nothing.
func (p *Project) siblingNamed(ref string, image *cell) string {
	if p.byLocalTag == nil {
		p.byLocalTag = map[string][]*cell{}
		for _, declared := range p.Config.Images {
			if declared.Value.LocalTags == nil {
				continue
			}
			cells, _ := p.find(declared.Name.Value) // Its own key says what is wrong with it.
			for _, other := range cells {
				for _, text := range other.declared.LocalTags {
					tag, _ := p.expandText(text, p.templateData(other.values))
					p.byLocalTag[dockerctx.ContextName(tag)] = append(p.byLocalTag[dockerctx.ContextName(tag)], other)
				}
			}
		}
	}
	named := p.byLocalTag[dockerctx.ContextName(ref)]
	if named == nil || !p.Configured() || slices.ContainsFunc(named, func(other *cell) bool { return other.ID() == image.ID() }) {
		return "" // One that builds on its own tag means an earlier image of that name.
	}
	return named[0].ID()
}

// analyze reads a Dockerfile, and takes each base that is another image of the project for a parent.
func (p *Project) analyze(image *cell, options dockerctx.Options) (*dockerctx.Analysis, error) {
	analysis, err := dockerctx.Analyze(options)
	if err != nil {
		return nil, err
	}
	linked := false
	for _, base := range analysis.Bases {
		if sibling := p.siblingNamed(base, image); sibling != "" && base != analysis.Frontend {
			image.spec.Contexts[base], options.Contexts[base] = config.Text{Value: string(imageContext) + sibling}, dockerctx.ImageContext
			linked = true
		}
	}
	if !linked {
		return analysis, nil
	}
	onParents, err := dockerctx.Analyze(options)
	if err == nil && !reflect.DeepEqual(onParents.Instructions, analysis.Instructions) {
		return nil, fault.Invalid("%s has a stage with the name of a parent's tag, which BuildKit would put the parent in place of: rename the stage", options.Name)
	}
	return onParents, err
}
