package checkout

import (
	"cmp"
	"context"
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
		commit := lines[0]
		name := cmp.Or(branchInCI(commit), checkedOut) // CI comes first, since it checks out a detached head.
		if name == "" {
			name = c.branchAt(ctx, commit, defaults)
		}
		return branch{name: name, isDefault: slices.Contains(defaults, name), defaults: defaults}
	})
}

// branchAt returns the one of these branches that ends at a commit.
func (c *Checkout) branchAt(ctx context.Context, commit string, branches []string) string {
	for _, name := range branches {
		if c.Git.Ask(ctx, "for-each-ref", "--points-at", commit, "refs/heads/"+name, "refs/remotes/origin/"+name) != "" {
			return name
		}
	}
	return "detached"
}
