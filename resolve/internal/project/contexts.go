package project

import (
	"context"
	"path"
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
		return p.addSource(image, b, name, value)
	case imageContext:
		return p.addParent(ctx, image, b, name, chain)
	default:
		return p.addFolder(ctx, image, b, name)
	}
}

func (p *Project) addBase(image *cell, b *target.Build, name, ref string) {
	if !strings.Contains(ref, "@") {
		b.Unpinned = append(b.Unpinned, ref)
	}
	digest, locked := p.Lock.Bases[ref]
	if locked {
		b.Bases[name] = ref + "@" + digest
		image.Inputs.Add(hashing.Base, name, digest)
	} else {
		b.Bases[name] = ref
		image.Inputs.Add(hashing.Base, name, ref)
	}
}

func (p *Project) addSource(image *cell, b *target.Build, name, source string) error {
	if _, ok := p.Config.Sources[source]; !ok {
		return p.unknownSource(image.spec.Contexts[name], source)
	}
	pin, err := p.pinned(source)
	if err != nil {
		return err
	}
	b.Sources[name] = target.GitSource{Name: source, URL: p.sourceURL(source), Commit: pin.Commit}
	image.Inputs.Add(hashing.Source, name, pin.Commit)
	return nil
}

func (p *Project) addFolder(ctx context.Context, image *cell, b *target.Build, name string) error {
	at := image.spec.Contexts[name]
	if strings.Contains(at.Value, "://") {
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
	return p.addFiles(ctx, image, b, dir, dockerctx.Context{Name: name, Tree: dockerctx.Sub(p.tree, dir), Ignore: ignore})
}

func (p *Project) addParent(ctx context.Context, image *cell, b *target.Build, name string, chain []string) error {
	at := image.spec.Contexts[name]
	if !p.Configured() {
		return at.Errorf("%s names an image of %s, and there is none", at.Value, config.FileName)
	}
	_, id := splitContext(at.Value)
	found, err := p.find(id)
	if err != nil {
		return at.Errorf("%s", err.Error()) // It is not wrapped, since the caller did not ask for that image.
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
		n = len(image.Parents)
		image.Parents = append(image.Parents, parent.Target)
		image.Depth = max(image.Depth, parent.Depth+1)
	}
	b.Parents[name] = n
	image.Inputs.Add(hashing.Parent, name, string(parent.Key))
	return nil
}
