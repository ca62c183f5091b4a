package prune

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

const neededHere = "this checkout needs it"

// needs is what the checkout and the kept commits need.
type needs struct {
	pruner  Pruner
	rules   rules
	lenient bool // for a listing, to which a key that cannot be computed is only a warning

	// stored holds the names of the images that exist. A script's key depends on its name, which no commit tells.
	stored []string
	// trees is true if one of those has a tree's tag. Otherwise a file that no build reads makes no commit distinct.
	trees bool

	described   bool // the checkout or a kept commit has images
	commits     []string
	commitNames map[string]string // such as main~2
	hashes      map[string]string // why a key or a tree hash is needed, by the digits that a tag has of it
}

// noteStored tells of one image that exists, before compute.
func (n *needs) noteStored(id string, tags ...string) {
	n.stored = append(n.stored, id)
	n.trees = n.trees || slices.ContainsFunc(tags, isTreeTag)
}

func isTreeTag(tag string) bool { return cache.ParseTag(tag).Kind == cache.TreeTag }

// describes reports whether a project has images, if only by a script that a flag names.
func describes(p *project.Project) bool {
	script := p.Flags.Script
	if script != "" && !filepath.IsAbs(script) {
		script = filepath.Join(p.Dir, script)
	}
	return p.Exists() || script != "" && p.Has(script)
}

// findNames returns the names of the images that the checkout or a kept commit has.
func (n *needs) findNames(ctx context.Context) ([]string, error) {
	names := map[string]bool{}
	err := n.eachProject(ctx, func(p *project.Project, _ string) error {
		for _, id := range p.KnownNames() {
			names[nameIn(id)] = true
		}
		return nil
	})
	return slices.Sorted(maps.Keys(names)), err
}

// compute finds the keys and tree hashes that are needed.
func (n *needs) compute(ctx context.Context) error {
	n.hashes = map[string]string{}
	slices.Sort(n.stored)
	n.stored = slices.Compact(n.stored)
	return n.eachProject(ctx, func(p *project.Project, why string) error {
		// This shell's variables and flags only add to what a clean checkout needs. That may need them to have any
		// image at all, which is no reason to stop.
		for _, plainer := range p.Plainer() {
			_ = n.add(ctx, plainer, why)
		}
		n.described = n.described || describes(p)
		return n.add(ctx, p, why)
	})
}

// add notes all that can be computed, beside an error too.
func (n *needs) add(ctx context.Context, p *project.Project, why string) error {
	images, err := n.targets(ctx, p)
	need := func(hash string) { n.hashes[hash] = cmp.Or(n.hashes[hash], why) }
	hashed := map[string]bool{}
	for _, image := range images {
		need(image.Key.Short())
		if !n.trees || hashed[image.Recipe.Folder] {
			continue
		}
		hashed[image.Recipe.Folder] = true
		if tree, err := p.TreeHash(ctx, image); err == nil { // A folder that is not committed has no such tag.
			need(tree)
		}
	}
	return err
}

func (n *needs) targets(ctx context.Context, p *project.Project) ([]target.Target, error) {
	switch {
	case !describes(p):
		return nil, nil
	case p.Names() == nil && n.stored == nil:
		return nil, nil
	case p.Names() == nil:
		return p.Targets(ctx, n.stored...)
	}
	images, err := p.Targets(ctx)
	for _, id := range n.stored {
		if p.Configured() && strings.Contains(id, ":") {
			prefixed, _ := p.Targets(ctx, id) // Most are cells, or another project's.
			images = append(images, prefixed...)
		}
	}
	return images, err
}

// keeps says why an image of the project with these tags must stay, or nothing. revision is the commit that it was
// published from, which may have been with other flags than this prune's.
func (n *needs) keeps(name string, tags []string, meta cache.Meta, revision string) string {
	var reason string
	for _, tag := range tags {
		if hash, isImage := hashIn(tag, meta); isImage {
			if n.hashes[hash] == neededHere {
				return neededHere
			}
			reason = cmp.Or(reason, n.hashes[hash])
			if commit := n.commitNames[revision]; commit != "" {
				reason = cmp.Or(reason, "published from "+commit)
			}
		}
		for _, pattern := range n.rules.tags {
			if matches(pattern, tag) || strings.Contains(pattern, ":") && matches(pattern, name+":"+tag) {
				reason = cmp.Or(reason, "keep-tags "+pattern)
			}
		}
	}
	return reason
}

// hashIn returns the key or the tree that a tag stands for, if it stands for one.
func hashIn(tag string, meta cache.Meta) (string, bool) {
	parsed := cache.ParseTag(tag)
	if parsed.Kind == cache.PartTag {
		return meta.Key.Short(), true
	}
	return parsed.ID, parsed.Kind == cache.KeyTag || parsed.Kind == cache.TreeTag
}
