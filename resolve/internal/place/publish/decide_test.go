package publish

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func TestWhatADeltaMayGoOn(t *testing.T) {
	next := cache.Meta{Source: "repo", Project: "api", Generated: []string{"dist"}}
	for name, c := range map[string]struct {
		last cache.Meta
		why  string
	}{
		"committed":                   {cache.Meta{Source: "repo", Project: "api", Inheritable: true}, ""},
		"a laptop's":                  {cache.Meta{Source: "repo", Project: "api"}, "no commit has"},
		"generated alike":             {cache.Meta{Source: "repo", Project: "api", Inheritable: true, Generated: []string{"dist"}}, ""},
		"generated otherwise":         {cache.Meta{Source: "repo", Project: "api", Inheritable: true, Generated: []string{"env"}}, "from CI"},
		"another folder's":            {cache.Meta{Source: "repo", Project: "web", Inheritable: true}, "another project's"},
		"from outside git":            {cache.Meta{Project: ".", Inheritable: true}, "another project's"},
		"first release, committed":    {cache.Meta{Source: "repo", FromCommit: true}, ""},
		"first release, with an edit": {cache.Meta{Source: "repo"}, "no commit has"},
	} {
		if why := whyNotInherit(c.last, next); !strings.Contains(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("%s: %q, want %q", name, why, c.why)
		}
	}
}

func TestWhatBecomesLast(t *testing.T) {
	main := target.Origin{Owner: target.Owner{Repository: "repo", Folder: "."}, Mainline: true}
	image := cache.Meta{Source: "repo", Project: ".", Inheritable: true, Published: time.Unix(2, 0)}
	edited, newer := image, cache.Meta{Published: time.Unix(3, 0)}
	edited.Inheritable = false
	for name, c := range map[string]struct{ got, want bool }{
		"new on main":         {leads(image, newer, true, main), true},
		"a newer hit on main": {leads(image, cache.Meta{}, false, main), true},
		"an older hit":        {leads(image, newer, false, main), false},
		"a side branch":       {leads(image, cache.Meta{}, true, target.Origin{Owner: main.Owner}), false},
		"an edit":             {leads(edited, cache.Meta{}, true, main), false},
		"an unknown origin":   {leads(image, cache.Meta{}, true, target.Origin{Owner: target.Unknown, Mainline: true}), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: %t", name, c.got)
		}
	}
}

func TestAHitMovesAliasesAndNoTreesTag(t *testing.T) {
	if got, want := wishes("tree", []string{"a"}, false), []wish{{tag: "tree", vital: true}, {"a", true, true}}; !slices.Equal(got, want) {
		t.Errorf("on a hit: %v", got)
	}
	if got, want := wishes("tree", nil, true), []wish{{tag: "tree", moves: true}}; !slices.Equal(got, want) {
		t.Errorf("on a new image: %v", got)
	}
	if got := unclaimed([]string{"main", "topic"}, []string{"^main$", "^topic$"}, []string{"(", "^main$"}); !slices.Equal(got, []string{"^topic$"}) {
		t.Errorf("unclaimed: %v", got)
	}
}
