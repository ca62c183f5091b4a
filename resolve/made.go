package resolve

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// made is an image that exists, in one of three forms, and is not yet where its reference says.
type made struct {
	status Status
	meta   cache.Meta

	engineImage string       // a reference or an ID
	unpacked    []v1.Image   // one for each platform
	packed      *cache.Image // with its blobs compressed

	compressed      map[v1.Hash]cache.Blob // those layers of unpacked that are compressed already, by their diff IDs
	pushedByScript  bool                   // under the reference itself
	pushedByBuilder []*cache.Image         // by digest, to be dropped
	cleanUps        []func()
}

func newMade(status Status, meta cache.Meta) *made {
	return &made{status: status, meta: meta, compressed: map[v1.Hash]cache.Blob{}}
}

// add appends the image of one platform to unpacked.
func (m *made) add(ctx context.Context, manifest *cache.Image) error {
	config, err := manifest.ConfigFile(ctx)
	if err != nil {
		return err
	}
	for i, layer := range manifest.Layers {
		if layer.Compression() != "" {
			m.compressed[config.RootFS.DiffIDs[i]] = layer
		}
	}
	unpacked, err := manifest.Unpacked(ctx)
	m.unpacked = append(m.unpacked, unpacked)
	return err
}

func (m *made) cleanUp() {
	for i := len(m.cleanUps) - 1; i >= 0; i-- {
		m.cleanUps[i]()
	}
	m.cleanUps = nil
}

// outline is what can be known of one platform's image before its layers are read.
type outline struct {
	platform v1.Platform
	diffIDs  []v1.Hash
}

// outline describes the nth of m.unpacked, or while there is none the engine's image.
func (r *Resolver) outline(ctx context.Context, m *made, n int) (outline, error) {
	if m.unpacked != nil {
		config, err := m.unpacked[n].ConfigFile()
		if err != nil {
			return outline{}, err
		}
		return outline{v1.Platform{OS: config.OS, Architecture: config.Architecture, Variant: config.Variant}, config.RootFS.DiffIDs}, nil
	}
	docker, err := r.site.Engine(ctx)
	if err != nil {
		return outline{}, err
	}
	details, err := docker.Inspect(ctx, m.engineImage)
	if err != nil {
		return outline{}, fmt.Errorf("finding the built image in the engine: %w", err)
	}
	return outline{details.Platform, details.DiffIDs}, nil
}

// scratchFor makes a folder that lasts as long as made does.
func (r *Resolver) scratchFor(m *made) (string, error) {
	dir, err := r.site.NewScratch()
	if err != nil {
		return "", err
	}
	m.cleanUps = append(m.cleanUps, dir.Remove)
	return dir.Path, nil
}

// unpack fills in m.unpacked. Layers that stream out of the engine go to take, if that is not nil.
func (r *Resolver) unpack(ctx context.Context, image *project.Image, m *made, take engine.Take) error {
	switch {
	case m.unpacked != nil:
		return nil
	case m.packed == nil:
		return r.addFromEngine(ctx, image, m, m.engineImage, take)
	}
	for _, manifest := range m.packed.Manifests() {
		if err := m.add(ctx, manifest); err != nil {
			return err
		}
	}
	return nil
}

func (r *Resolver) addFromEngine(ctx context.Context, image *project.Image, m *made, engineImage string, take engine.Take) error {
	docker, err := r.site.Engine(ctx)
	if err != nil {
		return err
	}
	dir, err := r.scratchFor(m)
	if err != nil {
		return err
	}
	saved, err := docker.Save(ctx, engineImage, dir, take)
	if err != nil {
		return err
	}
	err = m.add(ctx, saved)
	// containerd's store has what a script builds as gzip, whatever the image asks for.
	maps.DeleteFunc(m.compressed, func(_ v1.Hash, layer cache.Blob) bool { return layer.Compression() != image.Compression })
	return err
}

// packAsBuilt returns the image with its annotations, compressed for a place on this machine.
func (r *Resolver) packAsBuilt(ctx context.Context, image *project.Image, m *made) (*cache.Image, error) {
	if m.packed != nil {
		return m.packed, nil
	}
	dir, err := r.scratchFor(m)
	if err != nil {
		return nil, err
	}
	options := pack.Options{Dir: dir, Compression: image.Compression, Known: m.compressed}
	if err := r.unpack(ctx, image, m, options.Layer); err != nil {
		return nil, err
	}
	manifests := make([]*cache.Image, len(m.unpacked))
	for i, unpacked := range m.unpacked {
		if manifests[i], err = pack.AsBuilt(ctx, unpacked, options); err != nil {
			return nil, err
		}
	}
	m.packed = cache.Combine(manifests).Annotated(m.meta)
	return m.packed, nil
}

// keep puts an image under its reference in the engine, or else in the local store, and returns its digest.
func (r *Resolver) keep(ctx context.Context, image *project.Image, m *made) (string, error) {
	if r.home(ctx, image) == index.Store {
		return r.store(ctx, image, m)
	}
	docker, _ := r.site.Engine(ctx) // It is the image's home, so it is there.
	entry := index.Entry{Place: index.Engine, Ref: image.Ref.String(), Used: time.Now(), Meta: m.meta}
	replaced := docker.ID(ctx, entry.Ref)
	if m.engineImage != "" {
		if err := docker.Tag(ctx, m.engineImage, entry.Ref); err != nil {
			return "", err
		}
	} else {
		packed, err := r.packAsBuilt(ctx, image, m)
		if err != nil {
			return "", err
		}
		dir, err := r.scratchFor(m)
		if err != nil {
			return "", err
		}
		if err := docker.Load(ctx, image.Ref, packed, dir); err != nil {
			return "", err
		}
		entry.Digest = packed.Digest().String()
	}
	details, err := docker.Inspect(ctx, entry.Ref)
	if err != nil {
		return "", err
	}
	entry.ImageID = details.ID
	r.site.Index.Record(entry)
	docker.RemoveIfUntagged(ctx, replaced)
	if entry.Digest == "" {
		return entry.ImageID, nil
	}
	return entry.Digest, nil
}

func (r *Resolver) store(ctx context.Context, image *project.Image, m *made) (string, error) {
	packed, err := r.packAsBuilt(ctx, image, m)
	if err != nil {
		return "", err
	}
	return packed.Digest().String(), r.storeAs(ctx, image.Ref, packed)
}

func (r *Resolver) storeAs(ctx context.Context, ref cache.Ref, packed *cache.Image) error {
	if err := r.site.Store.Put(ctx, ref.Repo, packed); err != nil {
		return err
	}
	if err := r.site.Store.Tag(ctx, ref, packed); err != nil {
		return err
	}
	r.site.Index.Record(index.Entry{Place: index.Store, Ref: ref.String(), Digest: packed.Digest().String(), Used: time.Now(), Meta: packed.Meta()})
	return nil
}

// describe returns what an image that is published now records.
func (x *run) describe(ctx context.Context, image *project.Image) cache.Meta {
	origin := x.project.Origin(ctx)
	return cache.Meta{
		Key: image.Key, Variant: image.Variant, Inputs: image.Inputs.Summary(), Aliases: x.nodes[image].aliases.Patterns,
		Source: origin.Repository, Revision: origin.Commit, Published: time.Now(),
		FromCommit: origin.Commit != "" && x.project.FromCommit(ctx, image),
	}
}
