package prune

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// findCommits lists the commits that keep-refs and keep-commits keep.
func (n *needs) findCommits(ctx context.Context) error {
	n.commitNames = map[string]string{}
	if n.rules.commits+len(n.rules.refs) == 0 {
		return nil
	}
	refs, err := n.keptRefs(ctx)
	if err != nil {
		return err
	}
	repo := n.pruner.Project.Git
	count := "--max-count=" + strconv.Itoa(max(1, n.rules.commits))
	for _, ref := range refs {
		commits, err := repo.Text(ctx, "rev-list", "--first-parent", count, ref, "--")
		if err != nil {
			_, clearer := repo.Commit(ctx, ref)
			return cmp.Or(clearer, err)
		}
		for back, commit := range strings.Fields(commits) {
			if n.commitNames[commit] == "" {
				n.commits = append(n.commits, commit)
				n.commitNames[commit] = strings.TrimSuffix(spellings(ref)[0]+"~"+strconv.Itoa(back), "~0")
			}
		}
	}
	return nil
}

func (n *needs) keptRefs(ctx context.Context) ([]string, error) {
	repo := n.pruner.Project.Git
	listing, err := repo.Text(ctx, "for-each-ref", "--format=%(refname)")
	if err != nil {
		return nil, fault.Invalid("keep-refs and keep-commits need a git repository: %w", err)
	}
	if repo.IsShallow(ctx) {
		return nil, fault.Invalid("this clone is shallow, so it cannot tell what other commits need: " +
			"run `git fetch --unshallow`, or check out with fetch-depth: 0")
	}
	if len(n.rules.refs) == 0 {
		return []string{"HEAD"}, nil
	}
	var refs []string
	for _, pattern := range n.rules.refs {
		if pattern == "HEAD" {
			refs = append(refs, pattern)
			continue
		}
		matching := slices.DeleteFunc(strings.Fields(listing), func(ref string) bool { return !matchesRef(pattern, ref) })
		if len(matching) == 0 {
			return nil, fault.Invalid("keep-refs: %q matches no branch, tag or other ref of this clone: "+
				"fetch those, or correct it", pattern)
		}
		refs = append(refs, matching...)
	}
	return refs, nil
}

// spellings returns the names of a ref, shortest first: main, origin/main, remotes/origin/main and so on.
func spellings(ref string) []string {
	parts := strings.Split(ref, "/")
	skip := 1
	if len(parts) > 3 && parts[1] == "remotes" {
		skip = 3
	} else if len(parts) > 2 && (parts[1] == "heads" || parts[1] == "tags") {
		skip = 2
	}
	var names []string
	for skip = min(skip, len(parts)-1); skip >= 0; skip-- {
		names = append(names, strings.Join(parts[skip:], "/"))
	}
	return names
}

func matchesRef(pattern, ref string) bool {
	return slices.ContainsFunc(spellings(ref), func(name string) bool { return matches(pattern, name) })
}

// matches lets * cross slashes, so that release/* keeps release/1/hotfix too.
func matches(pattern, name string) bool {
	hideSlashes := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	matched, _ := path.Match(hideSlashes(pattern), hideSlashes(name)) // readRules has checked the pattern.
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

	var visited []*dockerctx.Commit // the latest first, since a commit is most like its neighbour
	for _, commit := range n.commits {
		tree, err := history.Commit(commit)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(visited, tree.SameAs) {
			continue
		}
		visited = slices.Insert(visited, 0, tree)
		name := n.commitNames[commit]
		at, err := history.Project(ctx, commit, tree)
		if err == nil {
			err = visit(at, name+" needs it")
		}
		tree.Close()
		if err != nil {
			return fmt.Errorf("cannot tell what %s (%.12s) needs, so nothing is deleted: %w", name, commit, err)
		}
	}
	n.pruner.Log.Debugf("%d kept commits have %d distinct sets of inputs", len(n.commits), len(visited))
	return nil
}
