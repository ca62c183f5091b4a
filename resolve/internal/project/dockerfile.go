package project

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// collectBuilds puts into the key all that an image's Dockerfile reads, for each platform.
func (p *Project) collectBuilds(ctx context.Context, image *cell, chain []string) error {
	platforms, err := normalPlatforms(image.spec.Platforms)
	if err != nil {
		return err
	}
	file, err := p.dockerfilePath(image)
	if err != nil {
		return err
	}
	options, err := p.analysisOptions(image, file)
	if err != nil {
		return err
	}
	image.modes = dockerctx.ModesLike(p.tree, file)
	main, err := p.mainContext(image, file)
	if err != nil {
		return err
	}
	policy, err := dockerctx.ReadText(p.tree, file+".rego")
	if err != nil && !dockerctx.IsAbsent(err) {
		return err
	}

	for _, platform := range platforms {
		options.Platform = platform
		b := &target.Build{
			Options: options,
			Policy:  policy,
			Bases:   map[string]string{},
			Sources: map[string]target.GitSource{},
			Parents: map[string]int{},
		}
		if err := p.collectBuild(ctx, image, b, main, chain); err != nil {
			return err
		}
		image.Recipe.Builds = append(image.Recipe.Builds, *b)
	}
	return nil
}

func (p *Project) collectBuild(
	ctx context.Context, image *cell, b *target.Build, main dockerctx.Context, chain []string,
) (err error) {
	b.Analysis, err = p.analyze(image, b.Options)
	if err != nil {
		return err
	}
	image.Notes = append(image.Notes, b.Analysis.Notes...)
	recordAnalysis(&image.Inputs, b)
	for _, base := range b.Analysis.Bases {
		p.addBase(image, b, base, base)
	}
	if err := p.addFiles(ctx, image, b, image.folder, main); err != nil {
		return err
	}
	if slices.ContainsFunc(b.Selections[0].Files, func(file dockerctx.File) bool { return file.Path == ".git" }) {
		image.Notes = append(image.Notes, "the build reads .git, so no two clones share its key: "+gitRemedy(b.Analysis))
	}
	for _, name := range b.Analysis.Contexts {
		if err := p.addContext(ctx, image, b, name, chain); err != nil {
			return err
		}
	}
	return nil
}

func gitRemedy(analysis *dockerctx.Analysis) string {
	if namesGit(analysis, "") {
		return "a step asks for it by name, so give that step what it needs from git as a build arg instead"
	}
	return "list .git in .dockerignore, or under `exclude`"
}

func recordAnalysis(in *hashing.Inputs, b *target.Build) {
	in.Add(hashing.Platform, b.Options.Platform)
	in.Add(hashing.Target, strconv.Itoa(b.Analysis.Target))
	for _, words := range b.Analysis.Directives {
		in.Add(hashing.Directive, words...)
	}
	for _, words := range b.Analysis.Instructions {
		in.Add(hashing.Instruction, words...)
	}
	for _, arg := range b.Analysis.Args {
		in.Add(hashing.Arg, append([]string{arg.Name}, arg.Values...)...)
	}
}

// dockerfilePath returns the path in the tree of the file that holds an image's Dockerfile.
func (p *Project) dockerfilePath(image *cell) (string, error) {
	switch spec := image.spec; {
	case spec.DockerfileInline.Value != "":
		return p.inTree(cmp.Or(p.adopted.images[image.Name].File, p.ConfigFile)), nil
	case spec.Dockerfile.Value != "":
		return p.inTree(spec.Dockerfile.Value), nil
	}
	if plain := path.Join(image.folder, "Dockerfile"); p.Has(p.Show(plain)) {
		return plain, nil
	}
	found, err := p.dockerfilesIn(p.Show(image.folder))
	if err != nil {
		return "", err
	}
	if len(found) != 1 {
		return "", image.at().Errorf("%s has %d Dockerfiles %q: "+
			"run `imgkey init`, or name one with `dockerfile` in %s or with -f",
			p.Show(image.folder), len(found), found, config.FileName)
	}
	return p.inTree(found[0]), nil
}

// analysisOptions reads an image's Dockerfile, and says what the builder would be told.
func (p *Project) analysisOptions(image *cell, file string) (dockerctx.Options, error) {
	spec := image.spec
	text, err := dockerctx.ReadText(p.tree, file)
	if dockerctx.IsAbsent(err) {
		return dockerctx.Options{}, spec.Dockerfile.Errorf("there is no Dockerfile at %s in %s: correct `dockerfile` or -f",
			p.Show(file), p.where())
	}
	if err != nil {
		return dockerctx.Options{}, err
	}
	if inline := spec.DockerfileInline.Value; inline != "" {
		text = []byte(inline)
	}

	options := dockerctx.Options{
		Name:       p.Show(file),
		Dockerfile: text,
		Target:     spec.Target.Value,
		Args:       map[string]string{},
		Unkeyed:    values(slices.Concat(p.Config.UnkeyedArgs, spec.UnkeyedArgs)),
		Contexts:   map[string]dockerctx.ContextKind{},
	}
	for name, value := range spec.Args {
		options.Args[name] = value.Value
	}
	for name, value := range spec.Contexts {
		kind, ref := splitContext(value.Value)
		options.Contexts[name] = dockerctx.FilesContext
		if kind == imageContext || kind == baseContext {
			options.Contexts[name] = dockerctx.ImageContext
		}
		if kind != baseContext {
			continue
		}
		if sibling := p.siblingNamed(ref, image); sibling != "" {
			spec.Contexts[name] = config.Text{Value: string(imageContext) + sibling}
		}
	}
	return options, nil
}
