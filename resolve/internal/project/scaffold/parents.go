package scaffold

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/project/scaffold/evidence"
)

// linkParents makes a parent of each base that another Dockerfile of the repository builds.
func (s *survey) linkParents(child *candidate) {
	if !child.isReadable() {
		return
	}
	for _, base := range child.analysis.Bases {
		isTagged := func(other *candidate) bool { return other.isTagged(base) }
		parent := s.sibling(child, isTagged)
		if parent != nil {
			child.comments = append(child.comments, "FROM "+base+" is "+parent.name+", which gets that tag.")
		} else if parent = s.sibling(child, func(other *candidate) bool { return other.seemsCalled(base) }); parent != nil {
			s.say(child, "FROM %s is taken to mean %s; check that.", base, parent.Dockerfile)
		} else {
			continue
		}
		if child.Contexts == nil {
			child.Contexts = map[string]string{}
		}
		child.Contexts[base] = "image:" + parent.name
	}
}

func (s *survey) sibling(child *candidate, matches func(*candidate) bool) *candidate {
	i := slices.IndexFunc(s.images, func(other *candidate) bool {
		return other.Dockerfile != child.Dockerfile && matches(other)
	})
	if i < 0 {
		return nil
	}
	return s.images[i]
}

// isTagged reports whether the repository gives an image a reference. The start of a tag may be unknown, as a registry
// often is. Its end may not, since a base with some other version is an old build that someone has pinned.
func (c *candidate) isTagged(ref string) bool {
	ref = dockerctx.ContextName(ref)
	return slices.ContainsFunc(c.tags, func(tag string) bool {
		if evidence.IsKnown(tag) {
			return dockerctx.ContextName(tag) == ref
		}
		end := strings.TrimSuffix(tag[strings.LastIndex(tag, evidence.Unknown)+len(evidence.Unknown):], ":latest")
		return strings.HasPrefix(end, "/") && strings.HasSuffix(ref, end)
	})
}

// seemsCalled reports whether a base seems to be what a Dockerfile builds, as acme/base, acme-base and acme:base are
// for base/Dockerfile. A base that this Dockerfile has too, as ubuntu/Dockerfile has ubuntu, is someone else's.
func (c *candidate) seemsCalled(base string) bool {
	ref := cache.ParseRef(base)
	own := strings.Join(wordsOfDockerfile(c.Dockerfile), "-")
	if own == "" || ref.IsDigest() {
		return false
	}
	isItsOwnBase := c.isReadable() && slices.ContainsFunc(c.analysis.Bases, func(other string) bool {
		return other == base || ref.Tag != own && cache.ParseRef(other).Repo == ref.Repo
	})
	switch {
	case isItsOwnBase:
		return false
	case cmp.Or(ref.Tag, "latest") != "latest":
		return ref.Tag == own
	default:
		return strings.HasSuffix("-"+strings.Join(wordsOf(path.Base(ref.Repo)), "-"), "-"+own)
	}
}
