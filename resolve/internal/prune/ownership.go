package prune

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/checkout"
)

// Ownership decides which images are one project's to delete.
type Ownership struct {
	Origin target.Origin
	Claims []string
	// Contested reports whether another project of the repository may have published under an image's name.
	Contested func(name string) bool
}

// Covers reports whether an image of this name and record is the project's.
func (o Ownership) Covers(name string, meta cache.Meta) bool {
	recorded := target.OwnerOf(meta)
	switch {
	case slices.Contains(o.Claims, ownerName(meta)):
		return true
	case !o.Origin.MayBe(recorded):
		return false
	case recorded.Repository == "": // Any folder outside git records the same owner.
		return meta.Home != "" && meta.Home == o.Origin.Home
	default:
		return recorded.Folder != "" || !o.Contested(name)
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

func (p Pruner) ownership(ctx context.Context) Ownership {
	ownership := Ownership{Origin: p.Project.Origin(ctx)}
	for _, claim := range p.Claim {
		namesFolder := strings.Count(claim, "//") >= 2
		if spelled := checkout.SpellRepository(claim); spelled != "" && !namesFolder {
			claim = spelled
		}
		ownership.Claims = append(ownership.Claims, claim)
	}
	var asked sync.Map
	ownership.Contested = func(name string) bool {
		once, _ := asked.LoadOrStore(name, sync.OnceValue(func() bool {
			neighbour, err := p.Project.Neighbour(ctx, name)
			return neighbour != "" || err != nil
		}))
		return once.(func() bool)()
	}
	return ownership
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
		p.Log.Infof("leaving out %d of the owner %s; if that is this project under an earlier name, pass --claim '%[2]s'",
			counts[owner], owner)
	}
}
