package retention

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const day = 24 * time.Hour

var now = time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)

func ago(days int) time.Time { return now.AddDate(0, 0, -days) }

func TestDecide(t *testing.T) {
	items := []Item{
		{Series: "a", Time: ago(1), Parts: map[string]int64{"base": 100, "1": 1}},
		{Series: "a", Time: ago(20), Parts: map[string]int64{"base": 100, "2": 2}},
		{Series: "b", Time: ago(30), Parts: map[string]int64{"theirs": 1000, "4": 4}},
		{Time: ago(40), Parts: map[string]int64{"8": 8}, Keep: "needed"},
		{Time: ago(10), Parts: map[string]int64{"16": 16}, LimitsOnly: true},
		{Time: now, Parts: map[string]int64{"32": 32}, Drop: "garbage"},
		{Parts: map[string]int64{"theirs": 1000, "64": 64}, Foreign: true},
	}
	for name, c := range map[string]struct {
		limits    Limits
		frees     map[int]int64
		remaining int64
	}{
		"keep rules alone":         {Limits{}, map[int]int64{0: 101, 1: 2, 2: 4, 5: 32}, 24},
		"the last of each series":  {Limits{KeepLast: 1}, map[int]int64{1: 2, 5: 32}, 1129},
		"exactly the age stays":    {Limits{OlderThan: 20 * day}, map[int]int64{2: 4, 5: 32}, 127},
		"exactly the size fits":    {Limits{MaxSize: 125}, map[int]int64{1: 2, 2: 4, 5: 32}, 125},
		"garbage goes before them": {Limits{MaxSize: 1131}, map[int]int64{5: 32}, 1131},
		"a size that cannot be":    {Limits{MaxSize: 1}, map[int]int64{0: 101, 1: 2, 2: 4, 4: 16, 5: 32}, 8},
	} {
		verdicts, remaining := Decide(items, c.limits, now)
		frees := map[int]int64{}
		for i, verdict := range verdicts {
			if verdict.Delete {
				frees[i] = verdict.Frees
			}
		}
		if diff := cmp.Diff(c.frees, frees); diff != "" || remaining != c.remaining {
			t.Errorf("%s: %d bytes remain, want %d\n%s", name, remaining, c.remaining, diff)
		}
	}
	if diff := cmp.Diff([]int64{1, 2, 4, 8, 16, 32, 64}, Exclusive(items)); diff != "" {
		t.Error(diff)
	}
}

func drawItem(t *rapid.T) Item {
	rarely := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
	item := Item{
		Series: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "series"), Time: ago(rapid.IntRange(0, 30).Draw(t, "age")),
		Foreign: rarely("foreign"), LimitsOnly: rarely("limits only"), Parts: map[string]int64{},
	}
	if rarely("kept") {
		item.Keep = "needed"
	}
	if rarely("garbage") {
		item.Drop = "garbage"
	}
	for _, size := range rapid.SliceOfN(rapid.Int64Range(1, 12), 0, 4).Draw(t, "parts") {
		item.Parts[fmt.Sprint(size)] = size
	}
	return item
}

func union(items []Item) int64 {
	all := Item{Parts: map[string]int64{}}
	for _, item := range items {
		maps.Copy(all.Parts, item.Parts)
	}
	return all.Size()
}

func TestDecideKeepsItsBooks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(rapid.Custom(drawItem)).Draw(t, "items")
		limits := Limits{
			OlderThan: time.Duration(rapid.IntRange(0, 30).Draw(t, "older-than")) * day,
			KeepLast:  rapid.IntRange(0, 3).Draw(t, "keep-last"), MaxSize: rapid.Int64Range(0, 60).Draw(t, "max-size"),
		}
		verdicts, remaining := Decide(items, limits, now)
		var left, ours []Item
		var freed int64
		for i, verdict := range verdicts {
			switch item := items[i]; {
			case verdict.Reason == "" || verdict.Delete && (item.Foreign || item.Keep != ""):
				t.Fatalf("%+v gets %+v", item, verdict)
			case verdict.Reason == "within the limits" && limits.MaxSize > 0 && remaining > limits.MaxSize:
				t.Fatalf("%+v stays, with %d bytes left", item, remaining)
			case verdict.Delete:
				freed += verdict.Frees
			case item.Foreign:
				left = append(left, item)
			default:
				left, ours = append(left, item), append(ours, item)
			}
		}
		if freed != union(items)-union(left) || remaining != union(ours) {
			t.Fatalf("it frees %d and leaves %d; want %d and %d", freed, remaining, union(items)-union(left), union(ours))
		}
	})
}
