package resolve

import (
	"context"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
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

	compressed map[v1.Hash]cache.Blob // those layers of unpacked that the builder has compressed
	pushed     bool                   // by a script, under the reference itself
	cleanUps   []func()
}

func (m *made) cleanUp() {
	for i := len(m.cleanUps) - 1; i >= 0; i-- {
		m.cleanUps[i]()
	}
	m.cleanUps = nil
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

// unpack returns the image of each platform as tar streams, and a scratch folder.
func (r *Resolver) unpack(ctx context.Context, m *made) ([]v1.Image, string, error) {
	dir, err := r.scratchFor(m)
	switch {
	case err != nil || m.unpacked != nil:
	case m.packed != nil:
		for _, manifest := range m.packed.Manifests() {
			image, err := manifest.Unpacked(ctx)
			if err != nil {
				return nil, "", err
			}
			m.unpacked = append(m.unpacked, image)
		}
	default:
		image, err := r.save(ctx, m.engineImage, dir)
		if err != nil {
			return nil, "", err
		}
		m.unpacked = []v1.Image{image}
	}
	return m.unpacked, dir, err
}

func (r *Resolver) save(ctx context.Context, engineImage, dir string) (v1.Image, error) {
	docker, err := r.site.Engine(ctx)
	if err != nil {
		return nil, err
	}
	return docker.Save(ctx, engineImage, dir)
}

// packAsBuilt returns the image with its annotations, compressed for a place on this machine.
func (r *Resolver) packAsBuilt(ctx context.Context, image *project.Image, m *made) (*cache.Image, error) {
	if m.packed != nil {
		return m.packed, nil
	}
	unpacked, dir, err := r.unpack(ctx, m)
	if err != nil {
		return nil, err
	}
	manifests := make([]*cache.Image, len(unpacked))
	for i := range unpacked {
		if manifests[i], err = pack.AsBuilt(ctx, unpacked[i], pack.Options{Dir: dir, Compression: image.Compression, Known: m.compressed}); err != nil {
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
