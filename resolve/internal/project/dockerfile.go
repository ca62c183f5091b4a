package project

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/platforms"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// DefaultPlatform is the same on every host, so that a laptop finds CI's image.
const DefaultPlatform = "linux/amd64"

func (p *Project) collectBuilds(ctx context.Context, image *cell, chain []string) error {
	list, err := normalPlatforms(image.spec.Platforms)
	if err != nil {
		return err
	}
	options, main, err := p.describeBuild(image)
	if err != nil {
		return err
	}
	policy, err := dockerctx.ReadText(p.tree, p.inTree(options.Name+".rego"))
	if err != nil && !dockerctx.IsAbsent(err) {
		return err
	}
	for _, options.Platform = range list {
		analysis, err := p.analyze(image, options)
		if err != nil {
			return err
		}
		b := &target.Build{
			Options: options, Analysis: analysis, Policy: policy,
			Bases: map[string]string{}, Sources: map[string]target.Source{}, Parents: map[string]int{},
		}
		image.Notes = append(image.Notes, analysis.Notes...)
		recordAnalysis(&image.Inputs, b)
		for _, base := range analysis.Bases {
			p.addBase(image, b, base, base)
		}
		if err := p.addFiles(ctx, image, b, image.folder, p.besideGit(image, b, main)); err != nil {
			return err
		}
		if slices.ContainsFunc(b.Selections[0].Files, func(file dockerctx.File) bool { return file.Path == ".git" }) {
			image.Notes = append(image.Notes, "the build reads .git, so no two clones share its key: list .git in .dockerignore, or under `exclude`")
		}
		for _, name := range analysis.Contexts {
			if err := p.addContext(ctx, image, b, name, chain); err != nil {
				return err
			}
		}
		image.Recipe.Builds = append(image.Recipe.Builds, *b)
	}
	return nil
}

// NormalPlatform returns the one spelling of a platform.
func NormalPlatform(spelled string) (string, error) {
	list, err := normalPlatforms([]config.Text{{Value: spelled}})
	if err != nil || len(list) > 1 {
		return "", cmp.Or(err, fault.Invalid("%q is more than one platform: name one", spelled))
	}
	return list[0], nil
}

func normalPlatforms(texts []config.Text) ([]string, error) {
	var list []string
	for _, text := range texts {
		for spelled := range strings.SplitSeq(text.Value, ",") {
			if spelled = strings.TrimSpace(spelled); !strings.Contains(spelled, "/") {
				spelled = "linux/" + spelled // Otherwise the library fills in this host's system.
			}
			platform, err := platforms.Parse(spelled)
			if err != nil {
				return nil, text.Errorf("%q is not a platform such as linux/amd64 or linux/arm64", text.Value)
			}
			list = append(list, platforms.Format(platforms.Normalize(platform)))
		}
	}
	if slices.Sort(list); list == nil {
		list = []string{DefaultPlatform}
	}
	return slices.Compact(list), nil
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

// describeBuild reads an image's Dockerfile and lays out its main context.
func (p *Project) describeBuild(image *cell) (options dockerctx.Options, main dockerctx.Context, err error) {
	spec := image.spec
	file := p.inTree(spec.Dockerfile.Value)
	inline := spec.DockerfileInline.Value
	if inline != "" {
		file = p.inTree(cmp.Or(p.adopted.images[image.Name].File, config.FileName))
	} else if spec.Dockerfile.Value == "" {
		if file, err = p.onlyDockerfile(image); err != nil {
			return options, main, err
		}
	}
	options = dockerctx.Options{Name: p.show(file), Target: spec.Target.Value, Args: map[string]string{}, Contexts: map[string]dockerctx.ContextKind{}}
	if options.Dockerfile, err = dockerctx.ReadText(p.tree, file); dockerctx.IsAbsent(err) {
		return options, main, spec.Dockerfile.Errorf("there is no Dockerfile at %s in %s: correct `dockerfile` or -f", options.Name, p.where())
	} else if err != nil {
		return options, main, err
	}
	if inline != "" {
		options.Dockerfile = []byte(inline)
	}
	options.Unkeyed = values(slices.Concat(p.Config.UnkeyedArgs, spec.UnkeyedArgs))
	for name, value := range spec.Args {
		options.Args[name] = value.Value
	}
	for name, value := range spec.Contexts {
		if kind, ref := splitContext(value.Value); kind == baseContext && p.siblingNamed(ref, image) != "" {
			spec.Contexts[name] = config.Text{Value: string(imageContext) + p.siblingNamed(ref, image)}
		}
		if kind, _ := splitContext(value.Value); kind == imageContext || kind == baseContext {
			options.Contexts[name] = dockerctx.ImageContext
		} else {
			options.Contexts[name] = dockerctx.FilesContext
		}
	}
	// Other tools' projects often fetch a part of their context before they build. Its absence is a state like any other.
	main.Tree, main.MayLack = dockerctx.Sub(p.tree, image.folder), p.adopted.images[image.Name].File != ""
	if main.Ignore, err = p.ignoreFile(file+".dockerignore", path.Join(image.folder, ".dockerignore")); err == nil {
		main.Includes, err = p.includes(image)
	}
	for _, pattern := range values(spec.Exclude) {
		main.Ignore = ignoringToo(main.Ignore, pattern, "`exclude`")
	}
	return options, main, err
}

func ignoringToo(file dockerctx.IgnoreFile, pattern, rule string) dockerctx.IgnoreFile {
	if !strings.HasSuffix(file.Name, rule) {
		file.Name = strings.TrimPrefix(file.Name+" or "+rule, " or ")
	}
	return dockerctx.IgnoreFile{Name: file.Name, Text: slices.Concat(file.Text, []byte("\n"+pattern))}
}

// besideGit deals with a context that holds the repository's own folder, which differs between any two clones.
func (p *Project) besideGit(image *cell, b *target.Build, main dockerctx.Context) dockerctx.Context {
	// Where nobody has described the image to imgkey, the folder is left out unless a step asks for it by name.
	if !image.hidesGit || main.Name != "" && p.adopted.images[image.Name].Name == "" || slices.Contains(values(image.spec.Exclude), "!.git") || strings.Contains(b.Analysis.Reads(main.Name), `".git"`) ||
		strings.Contains(b.Analysis.Reads(main.Name), `".git/`) {
		return main
	}
	main.Ignore = ignoringToo(main.Ignore, "**/.git", "imgkey's rule for .git")
	return main
}

func (p *Project) onlyDockerfile(image *cell) (string, error) {
	if plain := path.Join(image.folder, "Dockerfile"); p.Has(p.show(plain)) {
		return plain, nil
	}
	found, err := p.Dockerfiles(p.show(image.folder))
	if err != nil {
		return "", err
	}
	if len(found) != 1 {
		return "", image.at().Errorf("%s has %d Dockerfiles %q: name one with `dockerfile` in %s, or with -f", p.show(image.folder), len(found), found, config.FileName)
	}
	return p.inTree(found[0]), nil
}

// Dockerfiles returns the Dockerfiles at or below a folder, as paths of the config.
func (p *Project) Dockerfiles(dir string) (found []string, err error) {
	files, err := dockerctx.Walk(p.tree, p.inTree(dir))
	for _, file := range files {
		name := file.Name
		if file.Kind != dockerctx.Folder && !strings.HasSuffix(name, ".dockerignore") &&
			(strings.HasPrefix(name+".", "Dockerfile.") || strings.HasSuffix(name, ".Dockerfile") || name == "Containerfile") {
			found = append(found, p.show(file.Path))
		}
	}
	return found, err
}

// ignoreFile reads the first of the files that exists.
func (p *Project) ignoreFile(names ...string) (dockerctx.IgnoreFile, error) {
	for _, name := range names {
		if text, err := dockerctx.ReadText(p.tree, name); !dockerctx.IsAbsent(err) {
			return dockerctx.IgnoreFile{Name: p.show(name), Text: text}, err
		}
	}
	return dockerctx.IgnoreFile{}, nil
}

func (p *Project) addFiles(ctx context.Context, image *cell, b *target.Build, dir string, from dockerctx.Context) error {
	// The cells of a matrix mostly read the same, and thousands of lists would fill the memory.
	id := hashing.Text(fmt.Sprintf("%q %q %q %t %s", dir, from.Name, from.Ignore.Text, from.MayLack, b.Analysis.Reads(from.Name)))
	for _, include := range from.Includes {
		id = hashing.Text(fmt.Sprintf("%s %q %q", id, include.From, include.To))
	}
	selection, known := p.files[id]
	if !known {
		var err error
		if selection, err = b.Analysis.Select(from); err != nil {
			return err
		}
		if err := p.digest(ctx, dir, selection); err != nil {
			return err
		}
		p.files[id] = selection
	}
	image.Notes = append(image.Notes, selection.Lacking...)
	b.Contexts, b.Selections = append(b.Contexts, from), append(b.Selections, selection)
	if p.Revision == "" {
		b.Folders = append(b.Folders, filepath.Join(p.top, dir))
	}
	image.Inputs.AddFiles(hashing.File, cmp.Or(from.Name, "."), selection.Files)
	return nil
}
