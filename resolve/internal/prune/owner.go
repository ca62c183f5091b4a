package prune

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Title decides which images are one project's to delete.
type Title struct {
	Owner  target.Owner
	Claims []string
	// Contested reports whether another project of the repository may have published under an image's name.
	Contested func(name string) bool
}

// Covers reports whether an image of this name and record is the project's.
func (t Title) Covers(name string, meta cache.Meta) bool {
	switch recorded := target.OwnerOf(meta); {
	case slices.Contains(t.Claims, ownerName(meta)):
		return true
	case !t.Owner.MayBe(recorded):
		return false
	default:
		return recorded.Folder != "" || !t.Contested(name)
	}
}

// ownerName is how a listing shows an image's owner, and how a claim names it.
func ownerName(meta cache.Meta) string {
	switch owner := target.OwnerOf(meta); {
	case owner == target.Unknown:
		return "unknown"
	case owner.Repository == "":
		return "none"
	case owner.Folder == "":
		return owner.Repository + "//*"
	default:
		return owner.String()
	}
}

func (p Pruner) title(ctx context.Context) Title {
	title := Title{Owner: p.Project.Origin(ctx).Owner}
	if title.Owner.Repository == "" && !describes(p.Project) {
		title.Owner = target.Unknown // Any folder outside git would pass for any other.
	}
	for _, claim := range p.Claim {
		if spelled := project.SpellRepository(claim); spelled != "" && strings.Count(claim, "//") < 2 {
			claim = spelled
		}
		title.Claims = append(title.Claims, claim)
	}
	var asked sync.Map
	title.Contested = func(name string) bool {
		once, _ := asked.LoadOrStore(name, sync.OnceValue(func() bool {
			neighbour, err := p.Project.Neighbour(ctx, name)
			return neighbour != "" || err != nil
		}))
		return once.(func() bool)()
	}
	return title
}

// mentionOthers tells of the images that a plan leaves out for their owners' sake.
func (p Pruner) mentionOthers(plan *Plan) {
	counts := map[string]int{}
	for _, c := range plan.candidates {
		if c.hidden && c.Owner != "" {
			counts[c.Owner]++
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(counts)) {
		p.Log.Infof("leaving out %d of the owner %s; if that is this project under an earlier name, pass --claim '%[2]s'", counts[owner], owner)
	}
}
