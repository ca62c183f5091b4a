// Package prune lists what imgkey has stored, on this machine or in a registry, works out from git what must stay,
// and deletes the rest. Whenever it is unsure, it stops before it has deleted anything.
package prune

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Scope says what to look at.
type Scope struct {
	Remote bool
	Images []string // names; none means all that the project has or, on this machine, all
	// TreeTags counts the images of the tree-hash step, which record nothing, as imgkey's own.
	TreeTags bool
	// Claim names other owners, as a listing shows them, whose images count as this project's: its own earlier names.
	Claim []string
}

// Pruner works on one project.
type Pruner struct {
	Scope
	Dir      cachedir.Dir
	Index    *index.Index
	Store    *local.Store
	Engine   func(context.Context) (*engine.Engine, error)
	Registry *registry.Client
	Project  *project.Project
	Log      *ui.Log
	Now      time.Time
}

func (p Pruner) inScope(id string) bool {
	return len(p.Images) == 0 || slices.Contains(p.Images, id) || slices.Contains(p.Images, nameIn(id))
}

// nameIn returns the NAME of NAME:VARIANT.
func nameIn(id string) string {
	name, _, _ := strings.Cut(id, ":")
	return name
}

func idOf(name, variant string) string { return strings.TrimSuffix(name+":"+variant, ":") }

// survey lists the candidates, each with the reason that it must stay if there is one.
func (p Pruner) survey(ctx context.Context, n *needs) (*Plan, error) {
	if p.Remote {
		return p.surveyRegistry(ctx, n)
	}
	return p.surveyMachine(ctx, n)
}

// List returns imgkey's images, the newest of each name first.
func (p Pruner) List(ctx context.Context) ([]Item, error) {
	plan, err := p.survey(ctx, &needs{pruner: p, lenient: true})
	if err != nil {
		return nil, err
	}
	for i, frees := range retention.Exclusive(plan.policies()) {
		c := plan.candidates[i]
		c.Frees = frees
		c.hidden = c.hidden && c.Owner == ""
	}
	isNoImage := func(item Item) bool {
		return item.Digest == "" || strings.HasPrefix(item.Name, "(") && item.Name != buildCacheName
	}
	return slices.DeleteFunc(plan.shown(), isNoImage), nil
}

// Plan decides what stays and what goes, and deletes nothing.
func (p Pruner) Plan(ctx context.Context, flags Rules) (*Plan, error) {
	rules, err := readRules(flags, p.Project.Config.Prune)
	if err != nil {
		return nil, err
	}
	if problem := p.Project.Origin(ctx).Problem; problem != nil && p.Remote {
		return nil, fmt.Errorf("cannot tell whose the images are, so nothing is deleted: %w", problem)
	}
	n := &needs{pruner: p, rules: rules}
	if err := n.findCommits(ctx); err != nil {
		return nil, err
	}
	plan, err := p.survey(ctx, n)
	if err != nil {
		return nil, err
	}

	for _, c := range plan.candidates {
		c.policy.LimitsOnly = c.policy.LimitsOnly || rules.none()
	}
	verdicts, remaining := retention.Decide(plan.policies(), rules.Limits, p.Now)
	for i, verdict := range verdicts {
		c := plan.candidates[i]
		c.Delete = verdict.Delete
		c.Reason = verdict.Reason
		c.Frees = verdict.Frees
	}
	p.mentionOthers(plan)
	plan.Items = plan.shown()
	plan.Remaining = remaining
	plan.MaxSize = rules.MaxSize
	return plan, nil
}
