package cache

import (
	"regexp"
	"strings"
	"sync"
)

// TagKind is one of the forms of tag that imgkey writes. They are a stored format: see docs/how-it-works/formats.md.
type TagKind int

// The kinds of tag.
const (
	OtherTag    TagKind = iota // an alias, or someone else's
	KeyTag                     // [VARIANT-]key-ID, with the start of the key
	TreeTag                    // [VARIANT-]ID, with git's hash of the folder
	LastTag                    // [VARIANT-]last, on the latest image of the default branch
	OldTag                     // old-ID, with the start of its digest: keeps an image that lost its tag in sight of prune
	FilesTag                   // files-ID, with the start of an image's digest: its file list
	LeaseTag                   // lease-ID, with the start of the key that is being built
	NoteTag                    // note-ID, with the start of an image's digest: what was learnt of it after it was published
	AttachedTag                // sha256-ID[.SUFFIX], with an image's digest: what cosign, or a client of the referrers API, says of it
	ReadsTag                   // reads-ID, with a hash of a variant, a platform and a command: what a lazy job read
	PartTag                    // [VARIANT-]part-ID, with a hash of a key and a platform: that platform of the key's image
)

// Tag is a tag taken apart.
type Tag struct {
	Kind    TagKind
	Variant string
	ID      string
}

// idLength is as much of a hash as goes in a tag, and the length of git's own.
const idLength = 40

var prefixes = map[TagKind]string{KeyTag: "key-", LastTag: "last", OldTag: "old-", FilesTag: "files-", LeaseTag: "lease-", NoteTag: "note-", ReadsTag: "reads-", PartTag: "part-"}

func (t Tag) String() string {
	if t.Kind == AttachedTag {
		return strings.TrimSuffix("sha256-"+t.ID+"."+t.Variant, ".")
	}
	if t.Kind != TreeTag {
		t.ID = t.ID[:min(len(t.ID), idLength)]
	}
	return strings.TrimPrefix(t.Variant+"-", "-") + prefixes[t.Kind] + t.ID
}

var hashedTag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(.+?)-)??(key-|old-|files-|lease-|note-|reads-|part-)?([0-9a-f]{40}|[0-9a-f]{64})$`)
})

// ParseTag recognises imgkey's forms of tag.
func ParseTag(tag string) Tag {
	if variant, ok := strings.CutSuffix("-"+tag, "-last"); ok {
		return Tag{Kind: LastTag, Variant: strings.TrimPrefix(variant, "-")}
	}
	if rest, ok := strings.CutPrefix(tag, "sha256-"); ok {
		if id, suffix, _ := strings.Cut(rest, "."); len(id) == 64 && strings.Trim(id, "0123456789abcdef") == "" {
			return Tag{AttachedTag, suffix, id}
		}
	}
	parts := hashedTag().FindStringSubmatch(tag)
	if parts == nil {
		return Tag{}
	}
	for kind, prefix := range prefixes {
		if prefix == parts[2] && len(parts[3]) == idLength && (kind == KeyTag || kind == PartTag || parts[1] == "") {
			return Tag{kind, parts[1], parts[3]}
		}
	}
	return Tag{TreeTag, strings.TrimSuffix(strings.TrimSuffix(tag, parts[3]), "-"), parts[3]}
}
