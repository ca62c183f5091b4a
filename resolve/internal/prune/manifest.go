package prune

import (
	"regexp"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// manifest is as much of one as a prune needs. Thousands are held at once, so it keeps no list of inputs.
type manifest struct {
	digest     v1.Hash
	size       int64
	tags       []string
	meta       cache.Meta
	blobs      []blob // the config first
	children   []v1.Hash
	lease      *lease.State
	belongs    *published.Belonging // by the first tag that it was found under
	unfinished bool                 // it is the build cache of a build that gave no image
	claimed    bool                 // by a tag that appeared or moved after the plan was made
}

type blob struct {
	digest      v1.Hash
	size        int64
	mountedFrom string
	table       *chunked.Table // of a lazy layer
}

// parseManifest takes whatever a repository may hold. What it cannot read has no record, and so is someone else's.
func parseManifest(tag string, raw []byte) *manifest {
	m := &manifest{digest: cache.Hash(raw), size: int64(len(raw))}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return m
	}
	m.meta = cache.ReadMetaWithoutInputs(doc.Annotations)
	if belongs, ok := published.BelongsTo(tag, doc.Annotations); ok {
		m.belongs = &belongs
	}
	m.unfinished = published.IsUnfinished(doc.Annotations)
	if state, ok := lease.Parse(doc.Annotations); ok {
		m.lease = &state
	}
	for _, d := range doc.References() {
		// An index may list blobs too, as BuildKit's cache does.
		if doc.Config == nil && (d.MediaType.IsImage() || d.MediaType.IsIndex()) {
			m.children = append(m.children, d.Digest)
			continue
		}
		b := blob{digest: d.Digest, size: d.Size, mountedFrom: d.Annotations[cache.MountedFrom]}
		if table, err := chunked.Locate(d.Annotations); err == nil {
			b.table = &table
		}
		m.blobs = append(m.blobs, b)
	}
	return m
}

// attachment says what the manifest is attached to, unless someone has given it another tag too.
func (m *manifest) attachment() (published.Belonging, bool) {
	if m.belongs == nil || len(m.tags) != 1 {
		return published.Belonging{}, false
	}
	return *m.belongs, true
}

// hasOnly reports whether all of its tags are of these kinds.
func (m *manifest) hasOnly(kinds ...cache.TagKind) bool {
	return !slices.ContainsFunc(m.tags, func(tag string) bool { return !slices.Contains(kinds, cache.ParseTag(tag).Kind) })
}

// isProfile reports whether it lists what a lazy job read.
func (m *manifest) isProfile() bool { return m.meta.Key == "" && m.hasOnly(cache.ReadsTag) }

// servesOnlyItsIndex reports whether a child of an index has no tag for which it would be worth keeping by itself.
func (m *manifest) servesOnlyItsIndex() bool {
	return !slices.ContainsFunc(m.tags, func(tag string) bool {
		kind := cache.ParseTag(tag).Kind
		return kind != cache.OldTag && kind != cache.PartTag || !m.evidence().Proves(tag)
	})
}

func (m *manifest) evidence() published.Evidence {
	return published.Evidence{Digest: m.digest, Meta: m.meta, Tags: m.tags}
}

// mainTag picks the tag that says most about an image.
func (m *manifest) mainTag() string {
	rank := map[cache.TagKind]int{cache.KeyTag: -4, cache.TreeTag: -3, cache.PartTag: -2, cache.OldTag: -1}
	return slices.MinFunc(m.tags, func(a, b string) int {
		return rank[cache.ParseTag(a).Kind] - rank[cache.ParseTag(b).Kind]
	})
}

var commitOrHour = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9a-f]{7}|\d{4}(\.\d\d){3}`) })

// mayMove reports whether a tag is of the sort that is moved from image to image, as prod and latest are, and hashes
// and dated aliases are not.
func mayMove(tag string) bool {
	return cache.ParseTag(tag).Kind == cache.OtherTag && !commitOrHour().MatchString(tag)
}

// addParts counts a manifest's bytes. A layer that was mounted from a repository that is not listed is held there too.
func (m *manifest) addParts(parts, elsewhere map[string]int64, listed map[string]bool) {
	parts[m.digest.Hex] = m.size
	for _, b := range m.blobs {
		parts[b.digest.Hex] = b.size
		if b.mountedFrom != "" && !listed[b.mountedFrom] {
			elsewhere[b.digest.Hex] = b.size
		}
	}
}
