package prune

import (
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func TestOnlyAnExactOwnerMayDelete(t *testing.T) {
	title := Ownership{
		Origin:    target.Origin{Owner: target.Owner{Repository: "repo", Folder: "api"}},
		Claims:    []string{"former//api"},
		Contested: func(name string) bool { return name == "shared" },
	}
	for _, c := range []struct {
		name, source, folder string
		want                 bool
	}{
		{"shared", "repo", "api", true}, {"own", "repo", "web", false}, {"own", "repo", ".", false}, {"own", "fork", "api", false},
		{"own", "repo", "", true}, {"shared", "repo", "", false}, {"own", "", "?", false},
		{"own", "former", "api", true}, {"own", "former", "web", false},
	} {
		if got := title.Covers(c.name, cache.Meta{Source: c.source, Project: c.folder}); got != c.want {
			t.Errorf("%+v: %t", c, got)
		}
	}
	outsideGit := Ownership{Origin: target.Origin{Owner: target.Owner{Folder: "."}, Home: "here"}}
	for home, want := range map[string]bool{"here": true, "there": false, "": false} {
		if got := outsideGit.Covers("own", cache.Meta{Project: ".", Home: home}); got != want {
			t.Errorf("outside git, from %q: %t", home, got)
		}
	}
	if (Ownership{Origin: target.Origin{Owner: target.Unknown}}).Covers("own", cache.Meta{Project: "?"}) {
		t.Error("one unknown owner has passed for another")
	}
}
