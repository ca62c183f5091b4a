package publish

import (
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func TestWhatADeltaMayGoOn(t *testing.T) {
	next := cache.Meta{Source: "repo", Project: "api", Generated: []string{"dist"}}
	generated := func(name string) cache.Meta {
		return cache.Meta{Source: "repo", Project: "api", Inheritable: true, Generated: []string{name}}
	}
	for name, c := range map[string]struct {
		last cache.Meta
		why  string
	}{
		"committed":                   {cache.Meta{Source: "repo", Project: "api", Inheritable: true}, ""},
		"a laptop's":                  {cache.Meta{Source: "repo", Project: "api"}, "no commit has"},
		"generated alike":             {generated("dist"), ""},
		"generated otherwise":         {generated("env"), "from CI"},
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

func TestWhatMayBecomeLast(t *testing.T) {
	origin := target.Origin{Owner: target.Owner{Repository: "repo", Folder: "."}}
	image := cache.Meta{Source: "repo", Project: ".", Inheritable: true}
	testbed.Equal(t, "a committed image", mayLead(image, origin), true)
	testbed.Equal(t, "an edit", mayLead(cache.Meta{Source: "repo", Project: "."}, origin), false)
	testbed.Equal(t, "where git will not say", mayLead(image, target.Origin{Owner: target.Unknown}), false)

	deploy := target.Target{Variant: "deploy"}
	testbed.Equal(t, "a stranger's deploy-last", isOwnLast(cache.Meta{}, deploy), false)
	testbed.Equal(t, "one that a user put on our image", isOwnLast(cache.Meta{Key: "k"}, deploy), false)
	testbed.Equal(t, "our own", isOwnLast(cache.Meta{Key: "k", Variant: "deploy"}, deploy), true)
}

func TestWhichChildrenARollbackUndoes(t *testing.T) {
	at := func(hour int64) time.Time { return time.Unix(hour*3600, 0) }
	restored := restoredImage{lineage: artifact.Lineage{{Key: "parent", Built: at(2)}}, replacedAt: at(4), restoredAt: at(6)}
	on := func(hour int64) artifact.Lineage {
		return artifact.Lineage{{Built: at(9), Parents: map[hashing.Key]time.Time{"parent": at(hour)}}}
	}
	testbed.Equal(t, "on the restored build", restored.undid(on(2), true), false)
	testbed.Equal(t, "on a still earlier one", restored.undid(on(1), true), false)
	testbed.Equal(t, "on the refreshed one", restored.undid(on(4), false), true)

	silent := func(hour int64) artifact.Lineage { return artifact.Lineage{{Built: at(hour)}} }
	testbed.Equal(t, "one that does not say, from before the refresh", restored.undid(silent(3), true), false)
	testbed.Equal(t, "from after it", restored.undid(silent(5), true), true)
	testbed.Equal(t, "from after the rollback", restored.undid(silent(7), true), false)
	testbed.Equal(t, "from after it, but of another parent", restored.undid(silent(5), false), false)
}
