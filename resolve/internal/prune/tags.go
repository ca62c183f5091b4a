package prune

import (
	"context"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/git"
)

// tagJudge tells imgkey's tags from those that someone else has put on its images.
type tagJudge struct {
	objects  *git.Objects // nil outside git
	treeTags bool
}

func (p Pruner) newTagJudge(ctx context.Context) *tagJudge {
	judge := &tagJudge{treeTags: p.TreeTags}
	if p.Project.Origin(ctx).Commit != "" {
		// A partial clone would ask its origin for each name that it lacks.
		repo := git.Repo{Dir: p.Project.Git.Dir, Env: []string{"GIT_NO_LAZY_FETCH=1"}}
		if objects, err := repo.Objects(ctx); err == nil {
			judge.objects = objects
		}
	}
	return judge
}

func (j *tagJudge) close() {
	if j.objects != nil {
		j.objects.Close()
	}
}

// foreign returns a tag of the image that is not imgkey's own, if there is one.
func (j *tagJudge) foreign(m *manifest) string {
	for _, tag := range m.tags {
		if m.aliasPattern(tag) == "" && !j.isOwn(m, cache.ParseTag(tag)) {
			return tag
		}
	}
	return ""
}

func (j *tagJudge) isOwn(m *manifest, tag cache.Tag) bool {
	switch tag.Kind {
	case cache.KeyTag:
		return tag.ID == m.meta.Key.Short() && tag.Variant == m.meta.Variant
	case cache.PartTag:
		return tag.Variant == m.meta.Variant && m.meta.Key != ""
	case cache.LastTag:
		return tag.Variant == m.meta.Variant && m.meta.Key != ""
	case cache.OldTag:
		return strings.HasPrefix(m.digest.Hex, tag.ID)
	case cache.TreeTag:
		return (m.meta.Key == "" || tag.Variant == m.meta.Variant) && j.namesTree(m, tag.ID)
	default:
		return false
	}
}

// namesTree decides about a tag that is a bare hash. People tag images with commits, which look the same as trees.
// A hash that this clone does not know is a tree's if the user says so, or if the image was published under no other.
func (j *tagJudge) namesTree(m *manifest, hash string) bool {
	if j.objects != nil {
		if tree, err := j.objects.RootTree(hash); err == nil {
			return tree == hash // A tree is its own tree.
		}
	}
	return hash != m.meta.Revision && (j.treeTags || !slices.ContainsFunc(m.tags, func(tag string) bool {
		id := cache.ParseTag(tag).ID
		return id != "" && id != hash
	}))
}

// aliasPattern returns the recorded pattern that a tag matches, if any.
func (m *manifest) aliasPattern(tag string) string {
	for _, pattern := range m.meta.Aliases {
		if matched, _ := regexp.MatchString(pattern, tag); matched { // One that does not compile claims no tag.
			return pattern
		}
	}
	return ""
}

// mayMove reports whether a tag is of the sort that is moved from image to image, as prod and latest are,
// and hashes and dated aliases are not.
func (m *manifest) mayMove(tag string) bool {
	if cache.ParseTag(tag).Kind != cache.OtherTag {
		return false
	}
	pattern := m.aliasPattern(tag)
	return pattern == "" || pattern == "^"+regexp.QuoteMeta(tag)+"$"
}

func (m *manifest) hasOnly(kind cache.TagKind) bool {
	return len(m.tags) == 1 && cache.ParseTag(m.tags[0]).Kind == kind
}

// about returns the manifest that a file list, a note or a signature belongs to.
func (m *manifest) about() (v1.Hash, bool) {
	switch {
	case m.hasOnly(cache.FilesTag):
		of, err := v1.NewHash(m.filesOf)
		return of, err == nil
	case m.hasOnly(cache.NoteTag):
		return m.note.Of, m.note.Of.Hex != ""
	case m.hasOnly(cache.AttachedTag):
		return v1.Hash{Algorithm: "sha256", Hex: cache.ParseTag(m.tags[0]).ID}, true
	}
	return v1.Hash{}, false
}
