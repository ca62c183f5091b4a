package checkout

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
)

// branch is the line of work that a checkout is on.
type branch struct {
	name      string // empty outside git
	isDefault bool
	defaults  []string // the names that the default branch may have
}

// MainlineTip returns the latest commit of the default branch that this clone knows of, or nothing.
func (c *Checkout) MainlineTip(ctx context.Context) string {
	for _, name := range c.findBranch(ctx).defaults {
		for _, ref := range []string{"refs/remotes/origin/" + name, "refs/heads/" + name} {
			if commit := c.Git.Ask(ctx, "rev-parse", "--quiet", "--verify", ref); commit != "" {
				return commit
			}
		}
	}
	return ""
}

// Branch names the checkout's branch. It is empty outside git.
func (c *Checkout) Branch(ctx context.Context) string { return c.findBranch(ctx).name }

// OnMainline reports whether the checkout is known to be neither a pull request nor a side branch.
func (c *Checkout) OnMainline(ctx context.Context) bool {
	return !isPullRequest() && c.findBranch(ctx).isDefault
}

// SideBranch is Branch, but empty on the main line.
func (c *Checkout) SideBranch(ctx context.Context) string {
	if c.OnMainline(ctx) {
		return ""
	}
	return cmp.Or(c.Branch(ctx), detached)
}

const detached = "detached"

// findBranch mostly runs git once, since a hit may have to wait for it.
func (c *Checkout) findBranch(ctx context.Context) branch {
	return c.branch.get(func() branch {
		if !c.InGit() {
			return branch{isDefault: true}
		}
		// --revs-only passes over a name that does not exist.
		answer := c.Git.Ask(ctx, "rev-parse", "--revs-only", cmp.Or(c.Revision, "HEAD"),
			"--symbolic-full-name", "HEAD", "refs/remotes/origin/HEAD")
		lines := strings.Fields(answer)
		if len(lines) == 0 {
			return branch{}
		}
		var checkedOut, remoteDefault string
		for _, ref := range lines[1:] {
			if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok && c.Revision == "" {
				checkedOut = name
			} else if name, ok := strings.CutPrefix(ref, "refs/remotes/origin/"); ok {
				remoteDefault = name
			}
		}

		defaults := []string{"main", "master"}
		if known := cmp.Or(defaultBranchInCI(), remoteDefault); known != "" {
			defaults = []string{known}
		}
		if c.MainBranches != nil {
			defaults = c.MainBranches
		}
		commit := lines[0]
		name := cmp.Or(branchInCI(commit), checkedOut) // CI comes first, since it checks out a detached head.
		if name == "" {
			name = c.branchAt(ctx, commit, defaults)
		}
		return branch{name: name, isDefault: matchesAny(defaults, name), defaults: defaults}
	})
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // A malformed one matches nothing.
		return matched
	})
}

// branchAt returns a branch that ends at a commit and matches one of the patterns.
func (c *Checkout) branchAt(ctx context.Context, commit string, patterns []string) string {
	for _, pattern := range patterns {
		for _, prefix := range []string{"refs/heads/", "refs/remotes/origin/"} {
			found := c.Git.Ask(ctx, "for-each-ref", "--count=1", "--format=%(refname)", "--points-at", commit, prefix+pattern)
			if found != "" {
				return strings.TrimPrefix(found, prefix)
			}
		}
	}
	// A job that checks out a commit by its hash fetches no branch at all.
	if c.MainBranches == nil || !InCI() {
		return detached
	}
	heads := c.Git.Ask(ctx, append([]string{"ls-remote", "--heads", "--", "origin"}, patterns...)...)
	for line := range strings.Lines(heads) {
		name, atCommit := strings.CutPrefix(strings.TrimSpace(line), commit+"\trefs/heads/")
		if atCommit && matchesAny(patterns, name) {
			return name
		}
	}
	return detached
}
