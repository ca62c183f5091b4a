package reuse

import (
	"crypto/sha256"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// inputsLength is enough, since two digests that are the same by chance cost only time.
const inputsLength = 16

// Inputs tells whether a part of a build reads what it read before. BuildKit decides that for itself, but not until it
// is too late to bring a cache mount down.
type Inputs struct {
	Build target.Build
	// Outside returns what identifies a base, a parent or a git source, by its name in the Dockerfile.
	Outside func(name string) string
}

// Of returns a digest of all that a part of the build reads, or nothing if that cannot be told.
func (in Inputs) Of(part dockerctx.Options) string {
	analysis, err := dockerctx.Analyze(part)
	if err != nil {
		return ""
	}
	var records hashing.Inputs
	for _, words := range analysis.Instructions {
		records.Add(hashing.Instruction, words...)
	}
	for _, arg := range analysis.Args {
		records.Add(hashing.Arg, slices.Concat([]string{arg.Name, analysis.BuilderArgs[arg.Name]}, arg.Values)...)
	}
	for _, name := range slices.Concat(analysis.Bases, analysis.Contexts) {
		records.Add(hashing.Base, name, in.Outside(name))
	}
	for i, context := range in.Build.Contexts {
		context.Includes = withoutSelecting(context.Includes)
		selection, err := analysis.Select(context)
		if err != nil {
			return ""
		}
		records.AddFiles(hashing.File, context.Name, withDigests(selection.Files, in.Build.Selections[i].Files))
	}
	return records.Key().Hex()[:inputsLength]
}

// withoutSelecting lays the includes over a context, and leaves it to the steps to read them.
func withoutSelecting(includes []dockerctx.Include) []dockerctx.Include {
	includes = slices.Clone(includes)
	for i := range includes {
		includes[i].OnlyIfRead = true
	}
	return includes
}

func withDigests(files, hashed []dockerctx.File) []dockerctx.File {
	digests := make(map[string][sha256.Size]byte, len(hashed))
	for _, file := range hashed {
		digests[file.Path] = file.Digest
	}
	for i := range files {
		files[i].Digest = digests[files[i].Path]
	}
	return files
}
