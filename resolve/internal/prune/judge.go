package prune

import (
	"context"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// leaseLife is longer than any build, by a margin that covers any wrong clock.
const leaseLife = 24 * time.Hour

// judge says of each tagged manifest of one repository whether it must stay, must go, or is up to the rules.
type judge struct {
	Pruner
	repo      *repository
	needs     *needs
	ownership Ownership
	trees     target.Trees
	listed    map[string]bool // the paths of the repositories that the prune covers

	attached  map[v1.Hash][]*manifest // by what they are attached to
	building  map[string]bool         // the IDs in the tags of held leases, and of the keys that those are parts of
	indexesOf map[v1.Hash][]*manifest
}

func (j *judge) candidates() []*candidate {
	tagged := j.repo.tagged()
	j.relate(tagged)
	elsewhere := &candidate{policy: retention.Item{Parts: map[string]int64{}}}
	elsewhere.leaveAlone()

	var candidates []*candidate
	for _, m := range tagged {
		if j.goesWithAnother(m) {
			continue
		}
		c := j.candidate(m)
		for _, member := range j.repo.family(m) {
			member.addParts(c.policy.Parts, elsewhere.policy.Parts, j.listed)
		}
		for _, member := range j.repo.family(m) {
			j.addAttachments(c, member, elsewhere)
		}
		candidates = append(candidates, c)
	}
	return append(candidates, elsewhere)
}

// addAttachments counts what goes with a manifest.
func (j *judge) addAttachments(c *candidate, m *manifest, elsewhere *candidate) {
	for _, attachment := range j.attached[m.digest] {
		if !j.goesWithAnother(attachment) {
			continue
		}
		before := c.policy.Size()
		for _, member := range j.repo.family(attachment) {
			member.addParts(c.policy.Parts, elsewhere.policy.Parts, j.listed)
		}
		if attachment.isBuildCache() {
			c.BuildCache += c.policy.Size() - before
		}
	}
}

// replacedAt returns when an image last lost its tag to another, or zero.
func (j *judge) replacedAt(m *manifest) time.Time {
	var latest time.Time
	for _, note := range j.attached[m.digest] {
		if at := note.belongs.History.ReplacedAt; at.After(latest) {
			latest = at
		}
	}
	return latest
}

// relate finds out what the manifests are to each other.
func (j *judge) relate(tagged []*manifest) {
	j.attached = map[v1.Hash][]*manifest{}
	j.building = map[string]bool{}
	j.indexesOf = map[v1.Hash][]*manifest{}
	for _, m := range tagged {
		if belongs, ok := m.attachment(); ok {
			j.attached[belongs.Of] = append(j.attached[belongs.Of], m)
		}
		if m.lease != nil && !m.lease.Free && j.Now.Sub(m.lease.Since) < leaseLife {
			j.building[cache.ParseTag(m.tags[0]).ID] = true
			if m.lease.Whole != "" {
				j.building[m.lease.Whole.Short()] = true
			}
		}
		for _, child := range m.children {
			j.indexesOf[child] = append(j.indexesOf[child], m)
		}
	}
}

func (j *judge) goesWithAnother(m *manifest) bool {
	if belongs, ok := m.attachment(); ok {
		return j.repo.manifests[belongs.Of] != nil && (!m.isBuildCache() || j.isLiveCache(m))
	}
	return j.indexesOf[m.digest] != nil && m.servesOnlyItsIndex()
}

func (j *judge) candidate(m *manifest) *candidate {
	c := &candidate{
		Item: Item{
			Name:    j.repo.id(m),
			Key:     m.meta.Key,
			Ref:     j.repo.ref(m.mainTag()).String(),
			Digest:  m.digest.String(),
			Tags:    m.tags,
			Place:   "registry",
			Created: m.meta.Published,
			Commit:  m.meta.Revision,
			Branch:  m.meta.Branch,
		},
		policy: retention.Item{Time: m.meta.Published, Parts: map[string]int64{}},
		remove: func(ctx context.Context) error { return j.repo.remove(ctx, m) },
	}
	belongs, isAttachment := m.attachment()
	switch {
	case m.isBuildCache() && (m.unfinished || j.repo.manifests[belongs.Of] != nil):
		j.judgeBuildCache(c, m)
	case isAttachment && belongs.Foreign:
		c.leaveAlone() // Its image may be someone's that has no tag.
	case isAttachment:
		c.Name = "(" + belongs.Kind + ")"
		c.policy.Drop = "its image is gone"
		if j.Now.Sub(j.repo.untagged[belongs.Of]) < leaseLife { // A publish writes them before its image has a tag.
			c.keep("its image may be about to be published")
		}
	case m.lease != nil && m.hasOnly(cache.LeaseTag):
		j.judgeLease(c, m)
	case m.isProfile() && j.ownership.Covers(j.repo.image, m.meta):
		c.Name = "(reads)"
		c.policy.Drop = "no lazy job has renewed it"
		if j.Now.Sub(m.meta.Published) < profile.Life {
			c.keep("lazy jobs fetch ahead by it")
		}
	case !j.inScope(c.Name):
		c.leaveAlone()
	case !j.owns(j.ownership, j.repo, m):
		c.leaveAlone()
		if m.meta.Key != "" {
			c.Owner = ownerName(m.meta)
		}
	default:
		j.judgeImage(c, m)
	}
	return c
}

func (j *judge) judgeLease(c *candidate, m *manifest) {
	c.Name = "(lease)"
	c.Created = m.lease.Since
	c.policy.Drop = "nobody holds it"
	if j.building[cache.ParseTag(m.tags[0]).ID] {
		c.keep("held by " + m.lease.Holder)
	}
}

func (j *judge) judgeImage(c *candidate, m *manifest) {
	evidence := m.evidence()
	evidence.Trees = j.trees
	evidence.AllTreeTags = j.TreeTags
	for _, note := range j.attached[m.digest] {
		evidence.Aliases = append(evidence.Aliases, note.belongs.History.Aliases...)
	}
	replacedAt := j.replacedAt(m)

	c.keep(j.needs.keeps(j.repo.image, m.tags, m.meta, m.meta.Revision))
	c.Needed = c.policy.Keep == neededHere
	for _, tag := range m.tags {
		if !evidence.Proves(tag) {
			c.keep("someone else's tag " + tag)
		}
	}
	if j.building[m.meta.Key.Short()] {
		c.keep("being published")
	}
	if j.indexesOf[m.digest] != nil {
		c.keep("part of an index")
	}
	if m.meta.Published.Unix() <= 0 {
		c.keep("its age is unknown")
	}

	kind := cache.ParseTag(m.mainTag()).Kind
	if kind == cache.OldTag && j.Now.Sub(replacedAt) < j.needs.rules.replaced {
		c.keep("replaced " + ui.Age(replacedAt) + " ago, and kept for a rollback")
	}
	if kind != cache.OldTag && kind != cache.PartTag {
		c.policy.Series = c.Name
	}
}
