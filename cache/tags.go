package cache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/hashing"
)

// TagKind is one of the forms of tag that imgkey writes. They are a stored format: see docs/how-it-works/formats.md.
type TagKind int

// The kinds of tag.
const (
	OtherTag    TagKind = iota // an alias, or someone else's
	KeyTag                     // [VARIANT-]key-ID, with the start of the key
	TreeTag                    // [VARIANT-]ID, with git's hash of the folder
	LastTag                    // [VARIANT-]last, on the latest image of the main line
	PartTag                    // [VARIANT-]part-ID, with the start of a PartKey: one platform of an image
	OldTag                     // old-ID, with the start of its digest: lets prune find an image that lost its tag
	FilesTag                   // files-ID, with the start of an image's digest: its file list
	NoteTag                    // note-ID, with the start of an image's digest: its history
	AttachedTag                // sha256-ID[.SUFFIX], with an image's digest: its signatures or its referrers
	LeaseTag                   // lease-ID, with the start of the key that is being built
	BranchTag                  // [VARIANT-]branch-ID, with a hash of a branch's name: the latest image of that branch
	CacheTag                   // cache-ID, with the start of an image's digest: its build cache
	CheckedTag                 // [VARIANT-]checked-ID, beside a KeyTag: imgkey has seen that the image is that key's
	ReadsTag                   // reads-ID, with a hash of a variant, a platform and a command: a lazy job's profile
)

// Tag is a tag taken apart.
type Tag struct {
	Kind    TagKind
	Variant string // or the suffix of an AttachedTag
	ID      string
}

const (
	// idLength is as much of a hash as goes in a tag, and the length of git's own.
	idLength = 40
	// sha256Length is that of a whole digest, and of a tree's hash in a repository that uses SHA-256.
	sha256Length = 64
)

var prefixes = map[TagKind]string{
	KeyTag:     "key-",
	CheckedTag: "checked-",
	BranchTag:  "branch-",
	CacheTag:   "cache-",
	LastTag:    "last",
	PartTag:    "part-",
	OldTag:     "old-",
	FilesTag:   "files-",
	NoteTag:    "note-",
	LeaseTag:   "lease-",
	ReadsTag:   "reads-",
}

func (t Tag) String() string {
	if t.Kind == AttachedTag {
		return strings.TrimSuffix("sha256-"+t.ID+"."+t.Variant, ".")
	}
	if t.Kind != TreeTag && len(t.ID) > idLength {
		t.ID = t.ID[:idLength]
	}
	if t.Variant == "" {
		return prefixes[t.Kind] + t.ID
	}
	return t.Variant + "-" + prefixes[t.Kind] + t.ID
}

// ParseTag recognises imgkey's forms of tag. A form alone does not prove that imgkey set the tag.
func ParseTag(tag string) Tag {
	if rest, ok := strings.CutPrefix(tag, "sha256-"); ok {
		id, suffix, _ := strings.Cut(rest, ".")
		if isHash(id, sha256Length) {
			return Tag{Kind: AttachedTag, Variant: suffix, ID: id}
		}
	}
	before, last := cutLastWord(tag)
	switch {
	case last == prefixes[LastTag]:
		return Tag{Kind: LastTag, Variant: before}
	case isHash(last, sha256Length):
		return Tag{Kind: TreeTag, Variant: before, ID: last}
	case !isHash(last, idLength):
		return Tag{}
	}
	variant, word := cutLastWord(before)
	for kind, prefix := range prefixes {
		takesVariant := slices.Contains([]TagKind{KeyTag, PartTag, CheckedTag, BranchTag}, kind)
		if prefix == word+"-" && (takesVariant || variant == "") {
			return Tag{Kind: kind, Variant: variant, ID: last}
		}
	}
	return Tag{Kind: TreeTag, Variant: before, ID: last}
}

// cutLastWord splits a tag at its last dash.
func cutLastWord(tag string) (before, word string) {
	dash := strings.LastIndexByte(tag, '-')
	if dash < 0 {
		return "", tag
	}
	return tag[:dash], tag[dash+1:]
}

func isHash(text string, length int) bool {
	return len(text) == length && strings.Trim(text, "0123456789abcdef") == ""
}

// PartKey stands for one platform of a key's image, in its tag and its lease.
func PartKey(key hashing.Key, platform string) hashing.Key {
	return hashing.Key(hashing.Text(string(key) + " " + platform))
}

// CheckedRef returns the tag that vouches for the image under a key's tag. It reports false for any other reference.
func CheckedRef(ref Ref) (Ref, bool) {
	tag := ParseTag(ref.Tag)
	isKeyTag := tag.Kind == KeyTag
	tag.Kind = CheckedTag
	return ref.With(tag.String()), isKeyTag
}

// CheckKey refuses an image that sits under the tag of a key that is not its own.
func CheckKey(ref Ref, recorded hashing.Key) error {
	tag := ParseTag(ref.Tag)
	if tag.Kind != KeyTag || tag.ID == recorded.Short() {
		return nil
	}
	if recorded == "" {
		recorded = "none"
	}
	return fmt.Errorf("%s records the key %s, not the one in its tag: something other than imgkey put it there; "+
		"replace it with `imgkey resolve --force`", ref, recorded)
}
