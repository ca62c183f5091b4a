// Package retention decides what a prune deletes. It is a pure function of a listing, the rules and the time:
// it knows nothing of git, registries or engines, and deletes nothing.
package retention

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/docker/go-units"
)

// Item is something that takes up space.
type Item struct {
	Series string           // what keep-last counts within; empty for what it does not count
	Time   time.Time        // of publishing, or locally of last use
	Parts  map[string]int64 // sizes by name; a part that items share is freed with the last of them
	Keep   string           // why it must stay, if it must
	Drop   string           // why it is garbage, if it is
	// Foreign marks what is not imgkey's to delete. It holds on to its parts, and is outside the budget.
	Foreign bool
	// LimitsOnly marks what no keep rule can speak for, so that only its age or the budget may remove it.
	LimitsOnly bool
}

// Limits are the rules that need no knowledge of checkouts. Zero means no such rule.
type Limits struct {
	OlderThan time.Duration
	KeepLast  int
	MaxSize   int64
}

// Verdict is what becomes of an item.
type Verdict struct {
	Delete bool
	Reason string
	Frees  int64 // given the deletions of the items that are older
}

// Size adds up the item's parts.
func (item Item) Size() (size int64) {
	for _, part := range item.Parts {
		size += part
	}
	return size
}

// ledger counts who holds each part.
type ledger struct {
	holders, ours map[string]int
	size          int64 // of the parts that imgkey's items hold
}

func newLedger(items []Item) *ledger {
	l := &ledger{holders: map[string]int{}, ours: map[string]int{}}
	for _, item := range items {
		for part, size := range item.Parts {
			if l.holders[part]++; !item.Foreign {
				if l.ours[part]++; l.ours[part] == 1 {
					l.size += size
				}
			}
		}
	}
	return l
}

func (l *ledger) release(item Item) (freed int64) {
	for part, size := range item.Parts {
		if l.holders[part]--; l.holders[part] == 0 {
			freed += size
		}
		if l.ours[part]--; l.ours[part] == 0 {
			l.size -= size
		}
	}
	return freed
}

// Exclusive returns for each item the bytes that deleting it alone would free.
func Exclusive(items []Item) []int64 {
	l, sizes := newLedger(items), make([]int64, len(items))
	for i, item := range items {
		for part, size := range item.Parts {
			if l.holders[part] == 1 {
				sizes[i] += size
			}
		}
	}
	return sizes
}

// Decide returns a verdict for each item, and the size of what stays.
// What nothing protects goes if it is too old, or while the rest is too large; with neither limit, it goes.
func Decide(items []Item, limits Limits, now time.Time) (verdicts []Verdict, remaining int64) {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return items[a].Time.Compare(items[b].Time) })

	verdicts = make([]Verdict, len(items))
	newer := map[string]int{}
	for _, i := range slices.Backward(order) {
		if item := items[i]; item.Foreign {
			verdicts[i].Reason = cmp.Or(item.Keep, "not imgkey's")
		} else if verdicts[i].Reason = item.Keep; item.Series != "" {
			if newer[item.Series]++; newer[item.Series] <= limits.KeepLast {
				verdicts[i].Reason = cmp.Or(item.Keep, fmt.Sprintf("among the last %d", limits.KeepLast))
			}
		}
	}

	l := newLedger(items)
	pass := func(reason func(Item) string) {
		for _, i := range order {
			if why := reason(items[i]); verdicts[i].Reason == "" && why != "" {
				verdicts[i] = Verdict{Delete: true, Reason: why, Frees: l.release(items[i])}
			}
		}
	}
	pass(func(item Item) string { return limits.expired(item, now) })
	pass(func(Item) string {
		if limits.MaxSize > 0 && l.size > limits.MaxSize {
			return "over max-size"
		}
		return ""
	})
	for i := range verdicts {
		verdicts[i].Reason = cmp.Or(verdicts[i].Reason, "within the limits")
	}
	return verdicts, l.size
}

func (limits Limits) expired(item Item, now time.Time) string {
	switch {
	case item.Drop != "":
		return item.Drop
	case limits.OlderThan > 0 && now.Sub(item.Time) > limits.OlderThan:
		return "older than " + units.HumanDuration(limits.OlderThan)
	case limits.OlderThan == 0 && limits.MaxSize == 0 && !item.LimitsOnly:
		return "no rule keeps it"
	}
	return ""
}
