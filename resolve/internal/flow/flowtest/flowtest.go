// Package flowtest has what tests of the flow share: targets and artifacts made of a few files, a place in memory,
// and the suite that every place must pass.
package flowtest

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/rootfs"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Files is the content of an image, by path.
type Files map[string]string

// Target returns the target in a repository whose key stands for these files and parents.
func Target(repo string, files Files, parents ...target.Target) target.Target {
	t := target.Target{Name: path.Base(repo), Ref: cache.Ref{Repo: repo}, Parents: parents, Packing: target.Packing{Compression: cache.Zstd}}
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
	meta.Project, meta.Built, meta.Published = cmp.Or(meta.Project, "."), time.Now(), time.Now()
	return artifact.NewBuilt(meta, []artifact.Part{artifact.OnDisk{Image: testbed.ImageOf(entries)}}, cachedir.Dir(dir), cache.Zstd, nil)
}

// FilesOf reads an artifact.
func FilesOf(tb testing.TB, a artifact.Artifact) Files {
	tb.Helper()
	part := testbed.Must(artifact.PartsOf(tb.Context(), a))[0]
	return FilesIn(tb, testbed.Must(part.Read(tb.Context(), pack.Options{Dir: tb.TempDir()}, false)))
}

// FilesIn returns the plain files of an image.
func FilesIn(tb testing.TB, image v1.Image) Files {
	tb.Helper()
	layers, tree, err := rootfs.Of(tb.Context(), image)
	testbed.Check(tb, err)
	names, files := tree.Names(), Files{}
	testbed.Check(tb, rootfs.EachContent(tb.Context(), layers, slices.Collect(maps.Keys(names)), func(file *rootfs.Inode, content io.Reader) error {
		text, err := io.ReadAll(content)
		if file.Header.Typeflag == tar.TypeReg {
			files[names[file][0]] = string(text)
		}
		return err
	}))
	return files
}

// Memory is a place in memory. Like the engine, it finds a key's image under any name.
type Memory struct {
	// Shared makes it keep the first image under a reference, as a registry does.
	Shared bool
	// Fault, if not nil, is what every call returns.
	Fault error

	mu     sync.Mutex
	images map[cache.Ref]artifact.Packed
}

// Stat implements flow.Place.
func (m *Memory) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	image, there := m.images[t.Ref]
	if m.Fault != nil || !there {
		return flow.Found{}, cmp.Or(m.Fault, cache.ErrNotFound)
	}
	return flow.Found{Ref: t.Ref, Digest: testbed.Must(image.Open(ctx)).Digest().String()}, nil
}

// Get implements flow.Source.
func (m *Memory) Get(_ context.Context, t target.Target) (artifact.Artifact, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if image, there := m.images[t.Ref]; there && m.Fault == nil {
		return image, nil
	}
	for _, ref := range slices.SortedFunc(maps.Keys(m.images), func(a, b cache.Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		if m.images[ref].Meta().Key == t.Key && m.Fault == nil {
			return m.images[ref], nil
		}
	}
	return nil, cmp.Or(m.Fault, cache.ErrNotFound)
}

// Put implements flow.Place.
func (m *Memory) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	if err := cmp.Or(m.Fault, t.Admit(a.Meta().Key)); err != nil {
		return flow.Found{}, err
	}
	if found, err := m.Stat(ctx, t); err == nil && m.Shared && mode == flow.KeepFirst {
		return found, nil
	}
	if err := m.Plant(ctx, t.Ref, a.Meta(), a); err != nil {
		return flow.Found{}, err
	}
	found, err := m.Stat(ctx, t)
	found.New = true
	return found, err
}

// Plant stores an image of one platform under any reference and record, as no place may.
func (m *Memory) Plant(ctx context.Context, ref cache.Ref, meta cache.Meta, a artifact.Artifact) error {
	opened, err := a.Open(ctx)
	if err != nil {
		return err
	}
	image := *opened
	blobs := append(slices.Clone(image.Layers), image.Config)
	for i, blob := range blobs {
		content, err := blob.Bytes(ctx)
		if err != nil {
			return err
		}
		blobs[i] = cache.BytesBlob(blob.MediaType, content)
	}
	image.Layers, image.Config = blobs[:len(blobs)-1], blobs[len(blobs)-1]
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.images == nil {
		m.images = map[cache.Ref]artifact.Packed{}
	}
	m.images[ref] = artifact.Read(image.Annotated(meta))
	return nil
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
