// Package target says what is wanted: one image of one checkout. It holds values, and reaches nothing.
package target

import (
	"errors"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/fault"
)

// Target is one image, or one cell of a matrix. It is passed by value, and what it points to is never changed.
type Target struct {
	Name    string
	Variant string
	Key     hashing.Key
	Inputs  hashing.Inputs
	Ref     cache.Ref
	Notes   []string // what the analysis could not know
	Parents []Target
	Depth   int // the length of the longest line of parents
	Recipe  Recipe
	Packing Packing
	Run     Run

	BuildCache BuildCache
	// Test is a command that must pass in an image before that is put anywhere.
	Test []string
	// LocalTags are what other tools call it in the engine.
	LocalTags []string
	// Labels is a digest of its labels and annotations, in which it may differ from another image of the same key.
	Labels string

	// Part is the platform of a target that stands for one platform of another, whose reference is Whole.
	Part  string
	Whole cache.Ref
}

// Run is how `imgkey run` starts a target's container. It is outside the key.
type Run struct {
	Env     []string          // NAME=VALUE, or NAME for the caller's own value
	Volumes []string          // as docker takes them
	Caches  map[string]string // paths in the container, by name
	WorkDir string
	Flags   []string
	Network string // of its build, which its test shares
}

// Packing is the form in which a target is stored. It is outside the key.
type Packing struct {
	Compression cache.Compression
	Delta       bool
	Lazy        chunked.Format // if its files can be fetched one by one
	TreeTagged  bool           // it gets a tag of the tree-hash step
	Legacy      bool           // it has Docker's own media types, which any engine reads
}

// Recompresses reports whether compression by the builder would be wasted.
func (p Packing) Recompresses() bool { return p.Delta || p.Lazy != "" }

// ID returns NAME or NAME:VARIANT, by which commands take the target.
func (t Target) ID() string { return strings.TrimSuffix(t.Name+":"+t.Variant, ":") }

// String names the target in a log: its ID, and for a part its platform.
func (t Target) String() string {
	if t.Part == "" {
		return t.ID()
	}
	return t.ID() + " (" + t.Part + ")"
}

// Tag returns one of imgkey's tags of the target.
func (t Target) Tag(kind cache.TagKind, id string) cache.Ref {
	return t.Ref.With(cache.Tag{Kind: kind, Variant: t.Variant, ID: id}.String())
}

// Last returns the reference of the main line's latest image of the same name.
func (t Target) Last() cache.Ref { return t.Tag(cache.LastTag, "") }

// LatestOn returns the reference of a branch's latest image of the same name. No branch means the main line.
func (t Target) LatestOn(branch string) cache.Ref {
	if branch == "" {
		return t.Last()
	}
	return t.Tag(cache.BranchTag, hashing.Key(hashing.Text(branch)).Hex())
}

// TreeHash returns the hash in the target's reference, if that is a tag of the tree-hash step.
func (t Target) TreeHash() (string, bool) {
	tag := cache.ParseTag(t.WholeRef().Tag)
	return tag.ID, tag.Kind == cache.TreeTag
}

// Holding returns the target that an image found under this one's reference stands for. The two differ where the
// reference is another commit's, or a tree's hash, which does not cover all of a key.
func (t Target) Holding(key hashing.Key) Target {
	if key == t.Key {
		return t
	}
	return Target{Name: t.Name, Variant: t.Variant, Key: key, Ref: t.Ref, Packing: t.Packing}
}

// MayCopy reports whether an image with this record can stand for a build of the target.
func (t Target) MayCopy(meta cache.Meta) bool {
	return meta.Key == t.Key && meta.Labels == t.Labels && t.CheckArgs(meta) == nil
}

// CheckArgs refuses an image whose base would have used an arg that the target gives. The key lacks that arg, since it
// is made with no look at the base.
func (t Target) CheckArgs(meta cache.Meta) error {
	for _, b := range t.Recipe.Builds {
		for _, name := range meta.BaseArgs {
			if _, given := b.Options.Args[name]; given && meta.Key == t.Key {
				return fault.Invalid("a base has `ONBUILD ARG %s`, and that arg is not in the key: add `ARG %[1]s` to the "+
					"stage in %s", name, b.Options.Name)
			}
		}
	}
	return nil
}

// ErrOtherKey means that an image was offered for a key that it was not made for.
var ErrOtherKey = errors.New("an image keeps the key that it was made for")

// Admit refuses to have an image that records this key put under the target's reference, unless both are its own.
func (t Target) Admit(recorded hashing.Key) error {
	if recorded != t.Key || cache.CheckKey(t.Ref, recorded) != nil {
		return fmt.Errorf("%s cannot hold the image of the key %q: %w", t.Ref, recorded.Short(), ErrOtherKey)
	}
	return nil
}

// CheckRef refuses a reference under which nothing that is made from this checkout may go.
func (t Target) CheckRef() error {
	const remedy = "name the image, not its reference"
	ref := t.WholeRef()
	if cache.CheckKey(ref, t.Key) != nil {
		return fault.Invalid("%s is the tag of another key than this checkout's, so nothing built here may take it: %s",
			ref, remedy)
	}
	kind := cache.ParseTag(ref.Tag).Kind
	if ref.IsDigest() || kind != cache.KeyTag && kind != cache.TreeTag && kind != cache.OtherTag {
		return fault.Invalid("%s does not exist, and nothing built here may take that name: %s", ref, remedy)
	}
	return nil
}
