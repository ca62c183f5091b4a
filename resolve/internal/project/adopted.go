package project

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/toolfiles"
)

// evaluationLimit is far more than bake or compose takes for any file.
const evaluationLimit = 2 * time.Minute

// adoption is what other tools' files have added to the config.
type adoption struct {
	images  map[string]toolfiles.Image
	problem error    // told only to who asks for an image
	found   []string // the files that nobody named
	files   toolfiles.Files
}

func (p *Project) reader() toolfiles.Reader {
	return toolfiles.Reader{Read: p.read, Commit: p.Revision != "", Env: p.env, Memo: p.evaluated}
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
		if found := p.trackedDockerfiles(); len(found) > 0 {
			return "that is only the default place, so run `imgkey init` to write a config for " + ui.Abridge(found, ", ")
		}
		return "add a Dockerfile, or a bake, compose or dev container file, or " + name
	}
	return name
}

// moveToFound makes the nearest folder that has such files the root, in a repository with no config.
func (p *Project) moveToFound() {
	for dir := p.Dir; dir != p.Root; dir = filepath.Dir(dir) {
		if files, dockerfile := p.reader().Discover(p.lifetime, dir); dockerfile != "" || files.All() != nil {
			p.Root = dir
			return
		}
	}
}

// namedFiles returns those of the flags, or else those of the config.
func (p *Project) namedFiles() toolfiles.Files {
	if len(p.Flags.toolFiles()) > 0 {
		return toolfiles.Files{
			WorkDir:      p.Dir,
			Bake:         each(p.Flags.Bake, p.local),
			Compose:      each(p.Flags.Compose, p.local),
			DevContainer: each(p.Flags.DevContainer, p.local),
		}
	}
	return toolfiles.Files{
		WorkDir:      p.Root,
		Bake:         each(values(p.Config.Bake), p.OnDisk),
		Compose:      each(values(p.Config.Compose), p.OnDisk),
		DevContainer: each(values(p.Config.DevContainer), p.OnDisk),
	}
}

// adopt adds their images to the config, each under what the config says of the same name, and all over its defaults.
func (p *Project) adopt() {
	p.adopted.images = map[string]toolfiles.Image{}
	for _, theirs := range p.readToolFiles() {
		if slices.Contains(values(p.Config.Skip), theirs.Name) {
			continue
		}
		p.adopted.images[theirs.Name] = theirs
		i := slices.IndexFunc(p.Config.Images, func(own config.Named[config.Image]) bool {
			return own.Name.Value == theirs.Name
		})
		if i < 0 {
			i = len(p.Config.Images)
			p.Config.Images = append(p.Config.Images, config.Named[config.Image]{Name: config.Text{Value: theirs.Name}})
		}
		p.Config.Images[i].Value = p.Config.Images[i].Value.Over(theirs.Image)
	}
	for i, image := range p.Config.Images {
		p.Config.Images[i].Value = image.Value.Over(p.Config.Defaults)
	}
}

func (p *Project) readToolFiles() []toolfiles.Image {
	ctx, cancel := context.WithTimeout(p.lifetime, evaluationLimit)
	defer cancel()
	files := p.namedFiles()
	if p.discovers && !p.describesItself() {
		var dockerfile string
		files, dockerfile = p.reader().Discover(ctx, p.Root)
		if dockerfile != "" {
			p.adopted.found = []string{dockerfile}
			return p.builtBy(filepath.Base(dockerfile))
		}
		p.adopted.found = files.All()
		p.adopted.files = files
	}
	if files.All() == nil || p.Flags.describeOne() {
		return nil
	}

	images, err := p.reader().Images(ctx, files)
	if err == nil && images == nil {
		err = fault.Invalid("%s builds no image", p.Show(p.inTree(files.All()[0])))
	}
	p.adopted.problem = err
	return images
}

// builtBy returns the images of a Dockerfile at the root: those that the config has settings for, or else one.
func (p *Project) builtBy(dockerfile string) []toolfiles.Image {
	names := []string{defaultName}
	if p.Configured() {
		names = p.Names()
	}
	recipe := config.Image{Context: config.Text{Value: "."}, Dockerfile: config.Text{Value: dockerfile}}
	var images []toolfiles.Image
	for _, name := range names {
		images = append(images, toolfiles.Image{Name: name, Image: recipe})
	}
	return images
}

// FoundToolFiles returns the files of other tools that imgkey has found by itself, as paths of the config.
func (p *Project) FoundToolFiles() (bake, compose, devContainer []string) {
	show := func(path string) string { return p.Show(p.inTree(path)) }
	files := p.adopted.files
	return each(files.Bake, show), each(files.Compose, show), each(files.DevContainer, show)
}

// AdoptedDockerfiles returns the Dockerfiles that other tools' files build, as paths of the config.
func (p *Project) AdoptedDockerfiles() []string {
	var paths []string
	for _, image := range p.adopted.images {
		if image.File != "" && image.Dockerfile.Value != "" {
			paths = append(paths, p.Show(p.inTree(image.Dockerfile.Value)))
		}
	}
	return paths
}

// Found returns the files that describe the images, if imgkey has had to look for them.
func (p *Project) Found() []string {
	return each(p.adopted.found, func(path string) string { return p.Show(p.inTree(path)) })
}
