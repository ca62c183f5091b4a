package project

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// contextKind is what a value under `contexts` starts with.
type contextKind string

const (
	folderContext contextKind = ""
	sourceContext contextKind = "source:"
	imageContext  contextKind = "image:"
	baseContext   contextKind = "docker-image://"
)

func splitContext(value string) (contextKind, string) {
	for _, kind := range []contextKind{sourceContext, imageContext, baseContext} {
		if rest, ok := strings.CutPrefix(value, string(kind)); ok {
			return kind, rest
		}
	}
	return folderContext, value
}

// addContext puts a named context that the build reads into the key.
func (p *Project) addContext(ctx context.Context, image *cell, b *target.Build, name string, chain []string) error {
	at := image.spec.Contexts[name]
	switch kind, value := splitContext(at.Value); kind {
	case baseContext:
		if _, err := reference.ParseNormalizedNamed(value); err != nil {
			return at.Errorf("%q is not an image's reference (%w)", value, err)
		}
		p.addBase(image, b, name, value)
		return nil
	case sourceContext:
		if _, ok := p.Config.Sources[value]; !ok {
			return p.unknownSource(at, value)
		}
		pin, err := p.Pinned(value)
		b.Sources[name] = target.Source{Name: value, URL: p.SourceURL(value), Commit: pin.Commit}
		image.Inputs.Add(hashing.Source, name, pin.Commit)
		return err
	case imageContext:
		return p.addParent(ctx, image, b, name, chain)
	default:
		if strings.Contains(value, "://") {
			return at.Errorf("the context %s must be a folder, source:NAME, image:NAME or docker-image://REF", name)
		}
		dir, err := p.folder(at, "correct the path of that context")
		if err != nil {
			return err
		}
		ignore, err := p.ignoreFile(path.Join(dir, ".dockerignore"))
		if err != nil {
			return err
		}
		return p.addFiles(ctx, image, b, dir, p.besideGit(image, b, dockerctx.Context{Name: name, Tree: dockerctx.Sub(p.tree, dir), Ignore: ignore}))
	}
}

func (p *Project) addBase(image *cell, b *target.Build, name, ref string) {
	b.Bases[name] = ref
	if !strings.Contains(ref, "@") {
		b.Outside = append(b.Outside, ref)
	}
	if digest, locked := p.Lock.Bases[ref]; locked {
		b.Bases[name], ref = ref+"@"+digest, digest
	}
	image.Inputs.Add(hashing.Base, name, ref)
}

func (p *Project) addParent(ctx context.Context, image *cell, b *target.Build, name string, chain []string) error {
	at := image.spec.Contexts[name]
	_, id := splitContext(at.Value)
	if !p.Configured() {
		return at.Errorf("%s names an image of %s, and there is none", at.Value, config.FileName)
	}
	found, err := p.find(id)
	if err != nil {
		return at.Errorf("%s", err.Error()) // Not an unknown image of the caller's asking.
	}
	if len(found) != 1 {
		return at.Errorf("%s is a matrix: name one cell, such as image:%s", id, found[0].ID())
	}
	parent := found[0]
	if err := p.key(ctx, parent, chain); err != nil {
		return err
	}
	n := slices.IndexFunc(image.Parents, func(other target.Target) bool { return other.Ref == parent.Ref })
	if n < 0 {
		n, image.Parents, image.Depth = len(image.Parents), append(image.Parents, parent.Target), max(image.Depth, parent.Depth+1)
	}
	b.Parents[name] = n
	image.Inputs.Add(hashing.Parent, name, string(parent.Key))
	return nil
}

// matches returns the paths of the tree that a path or glob of the config names.
func (p *Project) matches(at config.Text, what string) ([]string, error) {
	pattern := p.inTree(at.Value)
	if rel, ok := dockerctx.Within(p.inTree("."), pattern); ok {
		pattern = path.Join(dockerctx.EscapeGlob(p.inTree(".")), rel) // The checkout's own path is no pattern.
	}
	found, err := dockerctx.Glob(p.tree, pattern)
	if err != nil {
		return nil, err
	}
	if len(found) > 0 {
		_, _, err = dockerctx.Follow(p.tree, found[0])
	}
	if len(found) == 0 || dockerctx.IsAbsent(err) {
		return nil, at.Errorf("%s names %s, which is not in %s: correct the path, which starts at the project's root", what, p.show(p.inTree(at.Value)), p.where())
	}
	return found, err
}

// includes places each included path: where `to` says, else at its path in the context or in the project.
func (p *Project) includes(image *cell) (includes []dockerctx.Include, err error) {
	for _, include := range image.spec.Include {
		if include.From.Value == "" {
			continue
		}
		found, err := p.matches(include.From, "include")
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			to, inContext := dockerctx.Within(image.folder, name)
			switch given := include.To.Value; {
			case strings.HasSuffix(given, "/") || given != "" && len(found) > 1:
				to = path.Join(given, path.Base(name))
			case given != "":
				to = path.Clean(given)
			case !inContext:
				to = p.show(name)
			}
			if !filepath.IsLocal(to) {
				return nil, include.From.Errorf("%s would land outside the context: give it a place with {from: %s, to: PATH}", to, include.From.Value)
			}
			from, _, err := dockerctx.Follow(p.tree, name)
			if err != nil {
				return nil, fmt.Errorf("including %s: %w", p.show(name), err)
			}
			includes = append(includes, dockerctx.Include{Tree: p.tree, From: from, To: to})
		}
	}
	return includes, nil
}
