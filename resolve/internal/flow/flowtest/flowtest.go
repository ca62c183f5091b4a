// Package flowtest has what tests of the flow share: targets and artifacts made of a few files, a place and a registry
// in memory, and the suite that every place must pass.
package flowtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Files is the content of an image, by path.
type Files = testbed.Files

// Target returns the target in a repository whose key stands for these files and parents.
func Target(repo string, files Files, parents ...target.Target) target.Target {
	t := target.Target{
		Name:    path.Base(repo),
		Ref:     cache.Ref{Repo: repo},
		Parents: parents,
		Packing: target.Packing{Compression: cache.Zstd},
	}
	t.Inputs.Add(hashing.Script, fmt.Sprint(files))
	for _, parent := range parents {
		t.Inputs.Add(hashing.Parent, parent.Name, string(parent.Key))
	}
	t.Key = t.Inputs.Key()
	t.Ref = t.Tag(cache.KeyTag, t.Key.Hex())
	return t
}

// Build returns a new image of the files, with a record.
func Build(dir string, meta cache.Meta, files Files) artifact.Artifact {
	var entries []testbed.TarEntry
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, testbed.File(name, files[name]))
	}
	meta.Project = cmp.Or(meta.Project, ".")
	meta.Published = time.Now()
	if meta.Built.IsZero() {
		meta.Built = meta.Published
	}
	return &artifact.Built{
		Record:      meta,
		Content:     artifact.OnDisk{Image: testbed.ImageOf(entries)},
		Dir:         cachedir.Dir(dir),
		Compression: cache.Zstd,
	}
}

// FilesOf reads an artifact's first platform.
func FilesOf(tb testing.TB, a artifact.Artifact) Files {
	tb.Helper()
	image := testbed.Must(artifact.Images(tb.Context(), a))[0]
	return testbed.FilesIn(tb, testbed.Must(image.Read(tb.Context(), pack.Options{Dir: tb.TempDir()}, false)))
}

// OpenGate lets everyone in.
type OpenGate struct{}

// Enter implements flow.Gate.
func (OpenGate) Enter(context.Context, target.Target, flow.Turn) (func(), error) {
	return func() {}, nil
}

// MakerFunc is a function as a flow.Maker.
type MakerFunc func(context.Context, flow.Order) (artifact.Artifact, error)

// Make implements flow.Maker.
func (f MakerFunc) Make(ctx context.Context, order flow.Order) (artifact.Artifact, error) {
	return f(ctx, order)
}
