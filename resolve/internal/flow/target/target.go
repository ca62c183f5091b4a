// Package target says what is wanted: one image of one checkout. It holds values, and reaches nothing.
package target

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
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
	// Test is a command that must pass in an image before that is put anywhere.
	Test []string
	// LocalTags are what other tools call it in the engine.
	LocalTags []string
	// Labelled means that it has labels or annotations, which an image of the same key and another name would lack.
	Labelled bool
	// Part is the platform of a target that stands for one platform of another, whose reference is Whole.
	Part  string
	Whole cache.Ref
}

// Recipe is how a target is made: by Builds, or else by Script.
type Recipe struct {
	Folder string  // its context, on disk
	Builds []Build // one for each platform
	Script *Script
	Attest []string // what BuildKit is to say of the image, as its --attest takes that
	// Settings finds out what the builder is told beside the key.
	Settings func(context.Context) (build.Settings, error)
}

// Build is what BuildKit or the assembler needs for one platform.
type Build struct {
	Options    dockerctx.Options
	Analysis   *dockerctx.Analysis
	Policy     []byte                // the Dockerfile's .rego file
	Contexts   []dockerctx.Context   // the main one, then the named folders
	Selections []dockerctx.Selection // one for each of Contexts
	Folders    []string              // where each of Contexts is on disk; none for a revision
	Bases      map[string]string     // the reference to build on, by the name of a base or of a docker-image context
	Outside    []string              // those references as written, for the lock
	Sources    map[string]Source     // by the context's name
	Parents    map[string]int        // an index of the target's Parents, by the context's name
}

// Source is a git repository at its pinned commit.
type Source struct{ Name, URL, Commit string }

// Script is a build script, and what reading it has shown.
type Script struct {
	Path    string   // on disk; empty in a revision, where it cannot run
	Known   bool     // it visibly takes the target's name
	Names   []string // those that it visibly takes
	Outside []string // the paths outside its folder that it visibly reads
	// Overwrites lists the files of its folder that are in the key although it may write them.
	Overwrites []string
	// Drops reports whether it may visibly write a file of its folder.
	Drops func(name string) bool
	// Changes hashes its inputs again, and says how they differ from those of the key.
	Changes func(context.Context) ([]string, error)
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
	Lazy        bool // its files can be fetched one by one
	Legacy      bool // it gets a tag of the tree-hash step, whose readers may have any engine
}

// Recompresses reports whether compression by the builder would be wasted.
func (p Packing) Recompresses() bool { return p.Delta || p.Lazy }

// ID returns NAME or NAME:VARIANT, by which commands take the target.
func (t Target) ID() string { return strings.TrimSuffix(t.Name+":"+t.Variant, ":") }

// Tag returns one of imgkey's tags of the target.
func (t Target) Tag(kind cache.TagKind, id string) cache.Ref {
	return t.Ref.With(cache.Tag{Kind: kind, Variant: t.Variant, ID: id}.String())
}

// BaseOf returns the reference of the base or parent that one of its builds starts from, or nothing for scratch.
func (t Target) BaseOf(b Build) string {
	if parent, ok := b.Parents[b.Analysis.Root]; ok {
		return t.Parents[parent].Ref.String()
	}
	return b.Bases[b.Analysis.Root]
}

// In returns the same target in another registry.
func (t Target) In(registry string) Target {
	t.Ref.Repo = registry + "/" + t.Name
	t.Whole.Repo = t.Ref.Repo
	return t
}

// Holding returns the target that an image found under this one's reference stands for. The two differ where the
// reference is another commit's, or a tree's hash, which does not cover all of a key.
func (t Target) Holding(key hashing.Key) Target {
	if key == t.Key {
		return t
	}
	return Target{Name: t.Name, Variant: t.Variant, Key: key, Ref: t.Ref, Packing: t.Packing}
}

// ErrOtherKey means that an image was offered for a key that it was not made for.
var ErrOtherKey = errors.New("an image keeps the key that it was made for")

// Admit refuses to have an image that records this key put under the target's reference, unless both are its own.
func (t Target) Admit(recorded hashing.Key) error {
	if tag := cache.ParseTag(t.Ref.Tag); recorded != t.Key || tag.Kind == cache.KeyTag && tag.ID != recorded.Short() {
		return fmt.Errorf("%s cannot hold the image of the key %q: %w", t.Ref, recorded.Short(), ErrOtherKey)
	}
	return nil
}

// CheckRef refuses a reference under which nothing that is made from this checkout may go.
func (t Target) CheckRef() error {
	switch tag := cache.ParseTag(t.Ref.Tag); {
	case t.Part != "":
		t.Ref, t.Part = t.Whole, ""
		return t.CheckRef()
	case tag.Kind == cache.KeyTag && tag.ID != t.Key.Short():
		return fault.Invalid("%s is the tag of another key than this checkout's, so nothing built here may take it: name the image, not its reference", t.Ref)
	case t.Ref.IsDigest() || tag.Kind != cache.KeyTag && tag.Kind != cache.TreeTag && tag.Kind != cache.OtherTag:
		return fault.Invalid("%s does not exist, and nothing built here may take that name: name the image, not its reference", t.Ref)
	}
	return nil
}

// WithAncestors returns targets and all that they build on, each once and after its parents.
func WithAncestors(targets []Target) (all []Target) {
	seen := map[cache.Ref]bool{}
	var visit func([]Target)
	visit = func(targets []Target) {
		for _, t := range targets {
			if !seen[t.Ref] {
				seen[t.Ref] = true
				visit(t.Parents)
				all = append(all, t)
			}
		}
	}
	visit(targets)
	return all
}
