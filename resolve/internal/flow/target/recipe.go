package target

import (
	"context"
	"slices"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/dockerctx"
)

// Recipe is how a target is made: by Builds, or else by Script.
type Recipe struct {
	Folder string  // its context, on disk
	Builds []Build // one for each platform
	Script *Script
	Attest []string // what BuildKit is to say of the image, as its --attest takes that
	// Settings finds out what the builder is told beside the key.
	Settings func(context.Context) (build.Settings, error)
	// CheckModes refuses a build in which it is unclear what mode a file is meant to have.
	CheckModes func(context.Context) error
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
	Unpinned   []string              // those references as written, unless they have a digest, for the lock
	Sources    map[string]GitSource  // by the context's name
	Parents    map[string]int        // an index of the target's Parents, by the context's name
}

// GitSource is a git repository at its pinned commit.
type GitSource struct{ Name, URL, Commit string }

// Script is a build script, and what reading it has shown.
type Script struct {
	Files dockerctx.Selection // all that is in its key
	Top   string              // the folder on disk that the tree of Files stands for
	// These are paths of that tree: its own, the folder that it runs in, and the project's root.
	Path, Folder, Root string

	Known    bool     // it visibly takes the target's name
	Names    []string // those that it visibly takes
	Outside  []string // the paths outside its folder that it visibly reads
	Leavings []string // the files in its folder that an earlier run has left, which are not in its key

	// Repository makes git work in a copy of Files below root. It returns the tracked files that are not kept.
	Repository func(ctx context.Context, root string, isKept func(onDisk string) bool) ([]string, error)
}

// RootOf returns the references under which the base or parent that one of its builds starts from may be found.
// There are none for scratch.
func (t Target) RootOf(b Build) []string { return t.RefsOf(b, b.Analysis.Root) }

// RefsOf is RootOf for any base or parent of the build, by its name in the Dockerfile.
func (t Target) RefsOf(b Build, name string) []string {
	if n, ok := b.Parents[name]; ok {
		parent := t.Parents[n]
		return slices.Compact([]string{parent.Ref.String(), parent.WholeRef().String()})
	}
	if base, ok := b.Bases[name]; ok {
		return []string{base}
	}
	return nil
}
