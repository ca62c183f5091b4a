package prune

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/hashing"
)

// Item is an image, or anything else that imgkey stores.
type Item struct {
	Name   string      `json:"name"`
	Key    hashing.Key `json:"key,omitempty"`
	Ref    string      `json:"ref"` // a path, for what is no image
	Digest string      `json:"digest,omitempty"`
	Tags   []string    `json:"tags,omitempty"`
	Place  string      `json:"place"` // engine, store, registry, or the folder of the cache
	Size   int64       `json:"size"`
	// BuildCache is how much its build cache adds to Size.
	BuildCache int64     `json:"buildCache,omitempty"`
	Commit     string    `json:"commit,omitempty"` // that it was published from
	Branch     string    `json:"branch,omitempty"`
	Frees      int64     `json:"frees"` // in a listing, if it alone went; in a plan, given the others that go
	Created    time.Time `json:"created,omitzero"`
	LastUsed   time.Time `json:"lastUsed,omitzero"`
	Mounted    bool      `json:"mounted,omitempty"` // for a lazy image
	Needed     bool      `json:"needed"`            // by this checkout
	Owner      string    `json:"owner,omitempty"`   // if that is not this project
	Delete     bool      `json:"delete,omitempty"`
	Reason     string    `json:"reason,omitempty"`
}

// candidate is an Item as the policy sees it, and the way to delete it.
type candidate struct {
	Item
	policy retention.Item
	hidden bool // it only holds on to shared bytes
	remove func(context.Context) error
}

// leaveAlone marks what is not this prune's to show or delete.
func (c *candidate) leaveAlone() {
	c.hidden = true
	c.policy.Foreign = true
}

// keep gives the candidate a reason to stay, unless it has one.
func (c *candidate) keep(reason string) { c.policy.Keep = cmp.Or(c.policy.Keep, reason) }

// spare takes back the decision to delete it.
func (c *candidate) spare(reason string) {
	c.Delete = false
	c.Reason = reason
	c.Frees = 0
}

// errChanged means that the second look before a delete found a reason to keep.
var errChanged = errors.New("it has been tagged or put to use since the plan was made")

// Plan is what a prune would do.
type Plan struct {
	Items []Item
	// Remaining is the size of what stays, counting a shared layer once. MaxSize is the rule's, or 0.
	Remaining, MaxSize int64

	candidates []*candidate
	finish     func(context.Context) error // may be nil
}

func (plan *Plan) policies() []retention.Item {
	items := make([]retention.Item, len(plan.candidates))
	for i, c := range plan.candidates {
		items[i] = c.policy
	}
	return items
}

func (plan *Plan) shown() []Item {
	items := []Item{}
	for _, c := range plan.candidates {
		c.Size = c.policy.Size() - c.BuildCache
		if !c.hidden {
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
	var failure error
	for _, c := range plan.candidates {
		if !c.Delete {
			continue
		}
		if failure == nil {
			failure = c.remove(ctx)
		}
		if mustStay(failure) {
			c.spare(failure.Error())
			failure = nil
		} else if failure != nil {
			c.spare("the prune stopped before it")
		}
	}
	if failure != nil || plan.finish == nil {
		return failure
	}
	return plan.finish(ctx)
}

func mustStay(err error) bool {
	return errors.Is(err, errChanged) || errors.Is(err, registry.ErrLastVersion) || errors.Is(err, registry.ErrPopular)
}
