// Package prune lists what imgkey has stored, on this machine or in a registry, works out from git what must stay,
// and deletes the rest. Whenever it is unsure, it stops before it has deleted anything.
package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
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

// Rules are those of the config's prune section, spelled as there. Each that is set overrides the config's.
type Rules struct {
	KeepRefs, KeepTags                        []string
	KeepCommits, KeepLast, OlderThan, MaxSize string
	// KeepReplaced is how long an image that a refresh replaced stays for a rollback: 7d unless it is set.
	KeepReplaced string
	// BuildCache is the size to which the caller will trim the engine's cache. As the only rule, it deletes no image.
	BuildCache string
}

// Item is an image, or anything else that imgkey stores.
type Item struct {
	Name     string      `json:"name"`
	Key      hashing.Key `json:"key,omitempty"`
	Ref      string      `json:"ref"` // a path, for what is no image
	Digest   string      `json:"digest,omitempty"`
	Tags     []string    `json:"tags,omitempty"`
	Place    string      `json:"place"` // engine, store, registry, or the folder of the cache
	Size     int64       `json:"size"`
	Frees    int64       `json:"frees"` // in a listing, if it alone went; in a plan, given the others that go
	Created  time.Time   `json:"created,omitzero"`
	LastUsed time.Time   `json:"lastUsed,omitzero"`
	Needed   bool        `json:"needed"`          // by this checkout
	Owner    string      `json:"owner,omitempty"` // if that is not this project
	Delete   bool        `json:"delete,omitempty"`
	Reason   string      `json:"reason,omitempty"`
}

// candidate is an Item as the policy sees it, and the way to delete it.
type candidate struct {
	Item
	policy retention.Item
	hidden bool // it only holds on to shared bytes
	remove func(context.Context) error
}

// errChanged means that the second look before a delete found a reason to keep.
var errChanged = errors.New("it has been tagged or put to use since the plan was made")

// Plan is what a prune would do.
type Plan struct {
	Items []Item
	// Remaining is the size of what stays, counting a shared layer once. MaxSize is the rule's, or 0.
	Remaining, MaxSize int64

	candidates []*candidate
	finish     func(context.Context) error
}

// Pruner works on one project.
type Pruner struct {
	Dir      cachedir.Dir
	Index    *index.Index
	Store    *local.Store
	Engine   func(context.Context) (*engine.Engine, error)
	Registry *registry.Client
	Project  *project.Project
	Log      *ui.Log
	Scope
	Now time.Time
}

type rules struct {
	retention.Limits
	refs, tags []string
	commits    int
	replaced   time.Duration
}

func (r rules) none() bool {
	return r.Limits == (retention.Limits{}) && r.commits+len(r.refs)+len(r.tags) == 0
}

func (p Pruner) readRules(flags Rules) (r rules, err error) {
	section := p.Project.Config.Prune
	r.refs, r.tags = orConfigured(flags.KeepRefs, section.KeepRefs), orConfigured(flags.KeepTags, section.KeepTags)
	var errs [6]error
	r.commits, errs[0] = cmp.Or(config.Text{Value: flags.KeepCommits}, section.KeepCommits).Count("keep-commits")
	r.KeepLast, errs[1] = cmp.Or(config.Text{Value: flags.KeepLast}, section.KeepLast).Count("keep-last")
	r.OlderThan, errs[2] = cmp.Or(config.Text{Value: flags.OlderThan}, section.OlderThan).Age("older-than")
	r.MaxSize, errs[3] = cmp.Or(config.Text{Value: flags.MaxSize}, section.MaxSize).Size("max-size")
	_, errs[4] = config.Text{Value: flags.BuildCache}.Size("build-cache")
	if text := cmp.Or(config.Text{Value: flags.KeepReplaced}, section.KeepReplaced, config.Text{Value: "7d"}); strings.TrimRight(text.Value, "smhdw") != "0" {
		r.replaced, errs[5] = text.Age("keep-replaced")
	}
	for _, pattern := range slices.Concat(r.refs, r.tags) {
		if _, err := path.Match(pattern, ""); err != nil {
			return r, fault.Invalid("the pattern %q is malformed: write a literal [ as [[]", pattern)
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return r, err
	}
	if r.none() && flags.BuildCache == "" {
		return r, fault.Invalid("there is no rule: pass --keep-refs, --keep-commits, --keep-tags, --keep-last, --older-than or --max-size, or write a `prune` section in imgkey.yaml")
	}
	return r, nil
}

func orConfigured(flag []string, configured []config.Text) []string {
	if len(flag) > 0 {
		return flag
	}
	for _, text := range configured {
		flag = append(flag, text.Value)
	}
	return flag
}

// survey lists the candidates, each with the reason that it must stay if there is one.
func (p Pruner) survey(ctx context.Context, n *needs) (*Plan, error) {
	if p.Remote {
		return p.surveyRegistry(ctx, n)
	}
	return p.surveyMachine(ctx, n)
}

func policies(candidates []*candidate) []retention.Item {
	items := make([]retention.Item, len(candidates))
	for i, c := range candidates {
		items[i] = c.policy
	}
	return items
}

// List returns imgkey's images, the newest of each name first.
func (p Pruner) List(ctx context.Context) ([]Item, error) {
	plan, err := p.survey(ctx, &needs{pruner: p, lenient: true})
	if err != nil {
		return nil, err
	}
	for i, frees := range retention.Exclusive(policies(plan.candidates)) {
		c := plan.candidates[i]
		c.Frees, c.hidden = frees, c.hidden && c.Owner == ""
	}
	return slices.DeleteFunc(plan.shown(), func(item Item) bool { return item.Digest == "" || strings.HasPrefix(item.Name, "(") }), nil
}

// Plan decides what stays and what goes, and deletes nothing.
func (p Pruner) Plan(ctx context.Context, flags Rules) (*Plan, error) {
	r, err := p.readRules(flags)
	if err != nil {
		return nil, err
	}
	if problem := p.Project.Origin(ctx).Problem; problem != nil && p.Remote {
		return nil, fmt.Errorf("cannot tell whose the images are, so nothing is deleted: %w", problem)
	}
	n := &needs{pruner: p, rules: r}
	if err := n.findCommits(ctx); err != nil {
		return nil, err
	}
	plan, err := p.survey(ctx, n)
	if err != nil {
		return nil, err
	}
	for _, c := range plan.candidates {
		c.policy.LimitsOnly = c.policy.LimitsOnly || r.none()
	}
	verdicts, remaining := retention.Decide(policies(plan.candidates), r.Limits, p.Now)
	for i, verdict := range verdicts {
		c := plan.candidates[i]
		c.Delete, c.Reason, c.Frees = verdict.Delete, verdict.Reason, verdict.Frees
	}
	p.mentionOthers(plan)
	plan.Items, plan.Remaining, plan.MaxSize = plan.shown(), remaining, r.MaxSize
	return plan, nil
}

func (plan *Plan) shown() []Item {
	items := []Item{}
	for _, c := range plan.candidates {
		if c.Size = c.policy.Size(); !c.hidden {
			items = append(items, c.Item)
		}
	}
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), b.Created.Compare(a.Created), cmp.Compare(a.Ref, b.Ref))
	})
	return items
}

// Apply deletes what the plan says, looking again just before each. It marks in Items what stays after all.
func (plan *Plan) Apply(ctx context.Context) error {
	defer func() { plan.Items = plan.shown() }()
	for i, c := range plan.candidates {
		if !c.Delete {
			continue
		}
		if err := c.remove(ctx); errors.Is(err, errChanged) || errors.Is(err, registry.ErrLastVersion) || errors.Is(err, registry.ErrPopular) {
			c.Delete, c.Reason, c.Frees = false, err.Error(), 0
		} else if err != nil {
			for _, rest := range plan.candidates[i:] {
				if rest.Delete {
					rest.Delete, rest.Reason, rest.Frees = false, "the prune stopped before it", 0
				}
			}
			return err
		}
	}
	return plan.finish(ctx)
}
