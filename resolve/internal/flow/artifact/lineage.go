package artifact

import (
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
)

// Lineage says which builds an image consists of, and which they were built on. It is the image's record, and for an
// index also that of each platform.
type Lineage []cache.Meta

// LineageOf reads an artifact's records.
func LineageOf(a Artifact) Lineage {
	lineage := Lineage{a.Meta()}
	if image, ok := packedImage(a); ok {
		for _, child := range image.Children {
			lineage = append(lineage, child.Meta())
		}
	}
	return lineage
}

// Has reports whether one of its builds is of that time.
func (l Lineage) Has(built time.Time) bool {
	return slices.ContainsFunc(l, func(meta cache.Meta) bool { return meta.BuildTime().Equal(built) })
}

// buildsOf returns the builds of an ancestor that it records.
func (l Lineage) buildsOf(ancestor Lineage) []time.Time {
	var builds []time.Time
	for _, meta := range l {
		if built, recorded := meta.Parents[ancestor[0].Key]; recorded {
			builds = append(builds, built)
		}
	}
	return builds
}

// Records reports whether it says which build of an ancestor it was built on. Images of earlier releases may not.
func (l Lineage) Records(ancestor Lineage) bool { return l.buildsOf(ancestor) != nil }

// IsOn reports whether it was built on this very build of an ancestor.
func (l Lineage) IsOn(ancestor Lineage) bool {
	return slices.ContainsFunc(l.buildsOf(ancestor), ancestor.Has)
}

// OnOtherBuild reports whether it was built on another build of a parent than this one. Where it does not say, the
// times decide.
func (l Lineage) OnOtherBuild(parent Lineage) bool {
	if !l.Records(parent) {
		return l[0].BuildTime().Before(parent[0].BuildTime())
	}
	return slices.ContainsFunc(l.buildsOf(parent), func(built time.Time) bool { return !parent.Has(built) })
}

// OnLaterBuild reports whether it was built on a later build of an ancestor than this one. If this one is published,
// a rollback has undone the other.
func (l Lineage) OnLaterBuild(ancestor Lineage) bool {
	return slices.ContainsFunc(l.buildsOf(ancestor), func(built time.Time) bool {
		return !ancestor.Has(built) && built.After(ancestor[0].BuildTime())
	})
}
