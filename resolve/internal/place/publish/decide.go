package publish

import (
	"regexp"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// inheritable reports whether an image read no file that only someone's own machine had. One of the first release
// did not say, so it counts if its commit determined it, or if it came from outside git, where no file is more
// private than another.
func inheritable(meta cache.Meta) bool {
	return meta.Inheritable || meta.Project == "" && (meta.FromCommit || meta.Source == "")
}

// whyNotInherit says why the next image must not go on top of the last one's layers, or nothing. A delta keeps in
// them all that it deletes.
func whyNotInherit(last, next cache.Meta) string {
	switch {
	case !target.OwnerOf(next).MayBe(target.OwnerOf(last)):
		return "the previous image is another project's"
	case !inheritable(last):
		return "the previous image read files that no commit has"
	case slices.ContainsFunc(last.Generated, func(name string) bool { return !slices.Contains(next.Generated, name) }):
		return "the previous image read a file from CI that this one does not"
	}
	return ""
}

// leads reports whether `last` should name an image. A hit moves it only forward.
func leads(image, last cache.Meta, isNew bool, origin target.Origin) bool {
	return origin.Mainline && inheritable(image) && origin.MayBe(target.OwnerOf(image)) && (isNew || image.Published.After(last.Published))
}

// wish is a tag that should name an image.
type wish struct {
	tag   string
	moves bool // away from another image
	vital bool // the user has asked for it by name
}

// wishes returns the tags that an image gets beside its own and `last`. A hit leaves a tree's tag where it is,
// since that may be the tree-hash step's image, which jobs are using.
func wishes(treeTag string, aliases []string, isNew bool) (all []wish) {
	if treeTag != "" {
		all = append(all, wish{tag: treeTag, moves: isNew, vital: !isNew})
	}
	for _, alias := range aliases {
		all = append(all, wish{tag: alias, moves: true, vital: true})
	}
	return all
}

// unclaimed returns the patterns of those aliases that none of an image's recorded patterns matches.
func unclaimed(aliases, patterns, recorded []string) (missing []string) {
	for i, alias := range aliases {
		matches := func(pattern string) bool {
			matched, _ := regexp.MatchString(pattern, alias) // One that does not compile claims no tag.
			return matched
		}
		if !slices.ContainsFunc(recorded, matches) {
			missing = append(missing, patterns[i])
		}
	}
	return missing
}
