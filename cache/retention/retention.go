// Package retention decides what a prune deletes. It is a pure function of a listing, the rules and the time:
// it knows nothing of git, registries or engines, and deletes nothing.
package retention

import (
	"fmt"
	"slices"
	"time"
)

// Item is something that takes up space, such as an image.
type Item struct {
	// Series is the group within which KeepLast counts. KeepLast ignores an item that has none.
	Series string
	// Time is when the item was published or, for a local one, last used.
	Time time.Time
	// Parts holds the sizes of the item's parts by name. A shared part is freed with the last item that has it.
	Parts map[string]int64
	// Keep is why the item must stay, if it must.
	Keep string
	// Drop is why the item is garbage, if it is.
	Drop string
	// Foreign marks an item that is not imgkey's. It stays with its parts, and does not count towards MaxSize.
	Foreign bool
	// LimitsOnly marks an item to which no keep rule applies, so that only OlderThan or MaxSize may delete it.
	LimitsOnly bool
}

// Size returns the total size of the item's parts.
func (item Item) Size() int64 {
	var total int64
	for _, size := range item.Parts {
		total += size
	}
	return total
}

// Limits are the rules that need no knowledge of checkouts. Zero means no such rule.
type Limits struct {
	OlderThan time.Duration
	// AgeText is OlderThan as the user wrote it.
	AgeText  string
	KeepLast int
	MaxSize  int64
}

// Verdict says whether an item is deleted, and why.
type Verdict struct {
	Delete bool
	Reason string
	Frees  int64 // bytes, once the items before it have been deleted
}

// Decide returns a verdict for each item, and the size of imgkey's items that stay.
//
// An item that nothing keeps is deleted if it is too old, and then, oldest first, while the rest is too large.
// With neither limit, it is always deleted.
func Decide(items []Item, limits Limits, now time.Time) (verdicts []Verdict, remaining int64) {
	verdicts = make([]Verdict, len(items))
	order := oldestFirst(items)

	ranks := ranksInSeries(items, order)
	for i, item := range items {
		verdicts[i].Reason = limits.reasonToKeep(item, ranks[i])
	}
	undecided := func(i int) bool { return verdicts[i].Reason == "" }

	space := newUsage(items)
	for _, i := range order {
		reason := limits.reasonToDelete(items[i], now)
		if undecided(i) && reason != "" {
			verdicts[i] = Verdict{Delete: true, Reason: reason, Frees: space.release(items[i])}
		}
	}

	for _, i := range order {
		if !undecided(i) {
			continue
		}
		if limits.MaxSize > 0 && space.ownSize > limits.MaxSize {
			verdicts[i] = Verdict{Delete: true, Reason: "over max-size", Frees: space.release(items[i])}
		} else {
			verdicts[i].Reason = "within the limits"
		}
	}
	return verdicts, space.ownSize
}

// oldestFirst returns the indexes of the items, sorted by time.
func oldestFirst(items []Item) []int {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return items[a].Time.Compare(items[b].Time) })
	return order
}

// ranksInSeries numbers the items of each series from 1, newest first. An item that KeepLast ignores gets 0.
func ranksInSeries(items []Item, oldestFirst []int) []int {
	ranks := make([]int, len(items))
	counts := map[string]int{}
	for _, i := range slices.Backward(oldestFirst) {
		item := items[i]
		if item.Foreign || item.Series == "" {
			continue
		}
		counts[item.Series]++
		ranks[i] = counts[item.Series]
	}
	return ranks
}

// reasonToKeep says why an item stays whatever its age and size, or returns "".
func (limits Limits) reasonToKeep(item Item, rank int) string {
	switch {
	case item.Keep != "":
		return item.Keep
	case item.Foreign:
		return "not imgkey's"
	case rank > 0 && rank <= limits.KeepLast:
		return fmt.Sprintf("among the last %d", limits.KeepLast)
	default:
		return ""
	}
}

// reasonToDelete says why an item that nothing keeps is deleted whatever the total size, or returns "".
func (limits Limits) reasonToDelete(item Item, now time.Time) string {
	switch {
	case item.Drop != "":
		return item.Drop
	case limits.OlderThan > 0 && now.Sub(item.Time) > limits.OlderThan:
		return "older than " + limits.AgeText
	case limits.OlderThan == 0 && limits.MaxSize == 0 && !item.LimitsOnly:
		return "no rule keeps it"
	default:
		return ""
	}
}
