package prune

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

const neededHere = "this checkout needs it"

// needs is what the checkout and the kept commits need.
type needs struct {
	pruner  Pruner
	rules   rules
	lenient bool // for a listing, to which a key that cannot be computed is only a warning
	trees   bool // some stored image has a tree's tag. Otherwise a file that no build reads makes no commit distinct.

	described bool // the checkout or a kept commit has images
	commits   []string
	why       map[string]string // by commit
	hashes    map[string]string // why a key or a tree hash is needed, by the digits that a tag has of it
}

// findCommits lists the commits that keep-refs and keep-commits keep.
func (n *needs) findCommits(ctx context.Context) error {
	n.why = map[string]string{}
	if n.rules.commits+len(n.rules.refs) == 0 {
		return nil
	}
	repo := n.pruner.Project.Git
	listing, err := repo.Text(ctx, "for-each-ref", "--format=%(refname)")
	if err != nil {
		return fault.Invalid("keep-refs and keep-commits need a git repository: %w", err)
	}
	if repo.IsShallow(ctx) {
		return fault.Invalid("this clone is shallow, so it cannot tell what other commits need: run `git fetch --unshallow`, or check out with fetch-depth: 0")
	}
	var refs []string
	for _, pattern := range n.rules.refs {
		matching := slices.DeleteFunc(strings.Fields(listing), func(ref string) bool { return !matchesRef(pattern, ref) })
		if pattern == "HEAD" {
			matching = []string{pattern}
		}
		if len(matching) == 0 {
			return fault.Invalid("keep-refs: %q matches no branch, tag or other ref of this clone: fetch those, or correct it", pattern)
		}
		refs = append(refs, matching...)
	}
	if refs == nil {
		refs = []string{"HEAD"}
	}
	for _, ref := range refs {
		commits, err := repo.Text(ctx, "rev-list", "--first-parent", "--max-count="+strconv.Itoa(max(1, n.rules.commits)), ref, "--")
		if err != nil {
			_, absent := repo.Commit(ctx, ref) // It says so better.
			return cmp.Or(absent, err)
		}
		for back, commit := range strings.Fields(commits) {
			if n.why[commit] == "" {
				n.commits, n.why[commit] = append(n.commits, commit), strings.TrimSuffix(spellings(ref)[0]+"~"+strconv.Itoa(back), "~0")
			}
		}
	}
	return nil
}

// spellings returns the names of a ref, shortest first: main, origin/main, remotes/origin/main and so on.
func spellings(ref string) (names []string) {
	parts := strings.Split(ref, "/")
	skip := 1
	if len(parts) > 3 && parts[1] == "remotes" {
		skip = 3
	} else if len(parts) > 2 && (parts[1] == "heads" || parts[1] == "tags") {
		skip = 2
	}
	for skip = min(skip, len(parts)-1); skip >= 0; skip-- {
		names = append(names, strings.Join(parts[skip:], "/"))
	}
	return names
}

// matchesRef lets * cross slashes, so that release/* keeps release/1/hotfix too.
func matchesRef(pattern, ref string) bool {
	return slices.ContainsFunc(spellings(ref), func(name string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")) // Checked with the rules.
	return matched
}

// eachProject visits the checkout, and then each kept commit that could give another answer than those before it.
// That is one for each distinct set of the files that visit reads, however many commits there are.
func (n *needs) eachProject(ctx context.Context, visit func(p *project.Project, why string) error) error {
	if err := visit(n.pruner.Project, neededHere); err != nil && n.lenient {
		n.pruner.Log.Warnf("cannot tell what this checkout needs: %v", err)
	} else if err != nil {
		return fmt.Errorf("cannot tell what this checkout needs, so nothing is deleted: %w", err)
	}
	if n.commits == nil {
		return nil
	}
	history, err := n.pruner.Project.History(ctx)
	if err != nil {
		return err
	}
	defer history.Close()
	var visited []*dockerctx.Commit
	for _, commit := range n.commits {
		tree, err := history.Commit(commit)
		if err != nil {
			return err
		}
		if len(visited) > 0 && tree.SameAs(visited[len(visited)-1]) || slices.ContainsFunc(visited, tree.SameAs) {
			continue
		}
		visited = append(visited, tree)
		at, err := history.Project(ctx, commit, tree)
		if err == nil {
			err = visit(at, n.why[commit]+" needs it")
		}
		if tree.Close(); err != nil {
			return fmt.Errorf("cannot tell what %s (%.12s) needs, so nothing is deleted: %w", n.why[commit], commit, err)
		}
	}
	n.pruner.Log.Debugf("%d kept commits have %d distinct sets of inputs", len(n.commits), len(visited))
	return nil
}

// describes reports whether a project has images, if only by a script that a flag names.
func describes(p *project.Project) bool {
	script := p.Flags.Script
	if !filepath.IsAbs(script) {
		script = filepath.Join(p.Dir, script)
	}
	return p.Exists() || p.Flags.Script != "" && p.Has(script)
}

// findNames returns the names of the images that the checkout or a kept commit has.
func (n *needs) findNames(ctx context.Context) ([]string, error) {
	names := map[string]bool{}
	err := n.eachProject(ctx, func(p *project.Project, _ string) error {
		for _, id := range p.KnownNames() {
			name, _, _ := strings.Cut(id, ":")
			names[name] = true
		}
		return nil
	})
	return slices.Sorted(maps.Keys(names)), err
}

// compute finds the keys and tree hashes that are needed. A script's key depends on the name that it is given,
// which no commit tells: stored holds the names that exist.
func (n *needs) compute(ctx context.Context, stored []string) error {
	n.hashes = map[string]string{}
	slices.Sort(stored)
	stored = slices.Compact(stored)
	return n.eachProject(ctx, func(p *project.Project, why string) error {
		if p.FlagsReachKey() {
			// Flags add to what is kept. Without them there may be no image, which is no reason to stop.
			if plain, err := p.WithoutFlags(); err == nil {
				_ = n.add(ctx, plain, stored, why)
			}
		}
		n.described = n.described || describes(p)
		return n.add(ctx, p, stored, why)
	})
}

func (n *needs) add(ctx context.Context, p *project.Project, stored []string, why string) error {
	var names []string
	if !describes(p) {
		return nil
	}
	if p.Names() == nil {
		if names = stored; names == nil {
			return nil
		}
	}
	images, err := p.Targets(ctx, names...)
	if err != nil {
		return err
	}
	for _, id := range stored {
		if p.Configured() && strings.Contains(id, ":") {
			prefixed, _ := p.Targets(ctx, id) // Most are cells, or another project's.
			images = append(images, prefixed...)
		}
	}
	trees := map[string]bool{}
	for _, image := range images {
		hashes := []string{image.Key.Short()}
		if folder := image.Recipe.Folder; n.trees && !trees[folder] {
			tree, _ := p.TreeHash(ctx, image) // A folder that is not committed has no such tag.
			trees[folder], hashes = true, append(hashes, tree)
		}
		for _, hash := range hashes {
			n.hashes[hash] = cmp.Or(n.hashes[hash], why)
		}
	}
	delete(n.hashes, "")
	return nil
}

// keeps says why an image of the project with these tags must stay, or nothing.
func (n *needs) keeps(name string, tags []string, meta cache.Meta) (reason string) {
	for _, tag := range tags {
		parsed := cache.ParseTag(tag)
		if parsed.Kind == cache.PartTag {
			parsed.Kind, parsed.ID = cache.KeyTag, meta.Key.Short()
		}
		if parsed.Kind == cache.KeyTag || parsed.Kind == cache.TreeTag {
			if why := n.hashes[parsed.ID]; why == neededHere {
				return why
			} else if reason = cmp.Or(reason, why); n.why[meta.Revision] != "" {
				reason = cmp.Or(reason, "published from "+n.why[meta.Revision]) // With other flags than this prune's.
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
