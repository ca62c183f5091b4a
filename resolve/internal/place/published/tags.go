package published

import (
	"context"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Evidence is what can prove that imgkey set a tag on an image. The shape of a tag alone proves nothing.
type Evidence struct {
	Digest  v1.Hash
	Meta    cache.Meta
	Aliases []string     // from its history
	Tags    []string     // all that it has
	Trees   target.Trees // may be nil
	// AllTreeTags is the user's word that the hashes which git does not know are the tree-hash step's.
	AllTreeTags bool
}

// Proves reports whether imgkey set a tag of the image.
func (e Evidence) Proves(tag string) bool {
	if e.records(tag) {
		return true
	}
	parsed := cache.ParseTag(tag)
	isOurs := e.Meta.Key != ""
	sameVariant := parsed.Variant == e.Meta.Variant
	switch parsed.Kind {
	case cache.KeyTag, cache.CheckedTag:
		return sameVariant && parsed.ID == e.Meta.Key.Short()
	case cache.PartTag, cache.LastTag:
		return isOurs && sameVariant
	case cache.OldTag:
		return strings.HasPrefix(e.Digest.Hex, parsed.ID)
	case cache.TreeTag:
		return (!isOurs || sameVariant) && e.namesTree(parsed.ID)
	default:
		return false
	}
}

// records reports whether the image or its history lists a tag.
func (e Evidence) records(tag string) bool {
	exact := exactPattern(tag)
	return slices.ContainsFunc(slices.Concat(e.Meta.Aliases, e.Aliases), func(pattern string) bool {
		if isExact(pattern) {
			return pattern == exact
		}
		matched, _ := regexp.MatchString(pattern, tag) // One that does not compile claims no tag.
		return matched
	})
}

// namesTree decides about a bare hash that the image does not list. People tag images with commits, which look the
// same as trees. A hash that git does not know is a tree's if the user says so, or if the image has no other tag of
// imgkey's and so was published under that one.
func (e Evidence) namesTree(hash string) bool {
	if e.Trees != nil {
		if isTree, known := e.Trees.IsTree(hash); known {
			return isTree
		}
	}
	if hash == e.Meta.Revision {
		return false
	}
	hasOtherTag := slices.ContainsFunc(e.Tags, func(tag string) bool {
		id := cache.ParseTag(tag).ID
		return id != "" && id != hash
	})
	return e.AllTreeTags || !hasOtherTag
}

// ExactPatterns returns the form in which tags are recorded. It is that of a regular expression, since earlier
// releases recorded all that a template might give.
func ExactPatterns(tags []string) []string {
	var patterns []string
	for _, tag := range tags {
		patterns = append(patterns, exactPattern(tag))
	}
	return patterns
}

func exactPattern(tag string) string { return "^" + regexp.QuoteMeta(tag) + "$" }

// isExact spares compiling a pattern. Only the general ones have a count in braces.
func isExact(pattern string) bool { return !strings.Contains(pattern, "{") }

// OwnTags lists the tags that imgkey set on an image, and no other.
func (r Repo) OwnTags(ctx context.Context, image *cache.Image) ([]string, error) {
	candidates, err := r.claimedTags(ctx, image)
	if err != nil {
		return nil, err
	}
	var own []string
	for _, tag := range candidates {
		digest, err := r.head(ctx, tag)
		if err != nil {
			return nil, err
		}
		if digest == image.Digest() {
			own = append(own, tag)
		}
	}
	return own, nil
}

// claimedTags lists the repository's tags that are imgkey's own if they name the image.
func (r Repo) claimedTags(ctx context.Context, image *cache.Image) ([]string, error) {
	tags, err := r.Client.Tags(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	aliases, err := r.laterAliases(ctx, image.Digest(), tags)
	if err != nil {
		return nil, err
	}
	evidence := Evidence{
		Digest:  image.Digest(),
		Meta:    image.Meta(),
		Aliases: aliases,
		Tags:    []string{OldTag(image.Digest())}, // So no unknown hash passes for the one it was published under.
		Trees:   r.Trees,
	}
	return slices.DeleteFunc(tags, func(tag string) bool {
		// A part's tag never moves with other tags, and a repository may have thousands.
		return cache.ParseTag(tag).Kind == cache.PartTag || !evidence.Proves(tag)
	}), nil
}

// movable leaves out the key's own tag, and those that stay with a digest for good.
func movable(tags []string, keyTag string) []string {
	return slices.DeleteFunc(tags, func(tag string) bool {
		return tag == keyTag || cache.ParseTag(tag).Kind == cache.OldTag
	})
}

// AddTags gives more tags to an image that has its key's tag already. It records them first, so that they are never
// taken for someone else's.
func (r Repo) AddTags(ctx context.Context, image *cache.Image, tags []string) error {
	if unrecorded := unproven(image, tags); unrecorded != nil {
		if err := r.noteAliases(ctx, image.Digest(), unrecorded); err != nil {
			return err
		}
	}
	return r.setAll(ctx, tags, image)
}

// unproven returns the tags that an image's own record would not show to be imgkey's.
func unproven(image *cache.Image, tags []string) []string {
	evidence := Evidence{Digest: image.Digest(), Meta: image.Meta(), Tags: []string{OldTag(image.Digest())}}
	var missing []string
	for _, tag := range tags {
		if !evidence.Proves(tag) {
			missing = append(missing, tag)
		}
	}
	return missing
}
