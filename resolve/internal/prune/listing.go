package prune

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// repository is the tagged manifests of one repository, and the children of its indexes.
type repository struct {
	published.Repo
	image string // the name of its images

	mu        sync.Mutex
	manifests map[v1.Hash]*manifest
	seen      map[string]bool    // tags
	movable   map[string]v1.Hash // the tags to watch, with where each was last seen

	// untagged holds when those images were published that have attachments and no tag.
	untagged map[v1.Hash]time.Time

	noReferrersAPI bool
	looked         time.Time     // when the latest second look ended
	took           time.Duration // by that look
}

// reposAtOnce leaves each of them enough of the registry's patience for its own manifests.
const reposAtOnce = 4

// repositories lists the repositories in scope.
func (p Pruner) repositories(ctx context.Context, n *needs) ([]*repository, error) {
	names, err := p.repositoryNames(ctx, n)
	if err != nil {
		return nil, err
	}
	var repos []*repository
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(reposAtOnce)
	for _, name := range names {
		repo := &repository{
			Repo:      published.Repo{Client: p.Registry, Name: p.Project.Repo(name), Log: p.Log},
			image:     name,
			manifests: map[v1.Hash]*manifest{},
			seen:      map[string]bool{},
			movable:   map[string]v1.Hash{},
		}
		repos = append(repos, repo)
		lists.Go(func() error {
			_, err := repo.refresh(ctx)
			return err
		})
	}
	return repos, lists.Wait()
}

func (p Pruner) repositoryNames(ctx context.Context, n *needs) ([]string, error) {
	var names []string
	for _, id := range p.Images {
		names = append(names, nameIn(id))
	}
	if names != nil {
		slices.Sort(names)
		return slices.Compact(names), nil
	}
	names, err := n.findNames(ctx)
	if err == nil && names == nil {
		err = fault.Invalid("this project does not list its images, and a registry cannot be asked for them: name them")
	}
	return names, err
}

func (r *repository) ref(tag string) cache.Ref { return cache.Ref{Repo: r.Name, Tag: tag} }

// refresh reads the tags that it has not seen yet, and returns their manifests. It is all or nothing.
func (r *repository) refresh(ctx context.Context) ([]*manifest, error) {
	tags, err := r.Client.Tags(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	var fresh []*manifest
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(registry.Parallelism)
	for _, tag := range tags {
		if r.seen[tag] {
			continue
		}
		r.seen[tag] = true
		reads.Go(func() error {
			m, err := r.read(ctx, tag)
			if m == nil {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			m.tags = append(m.tags, tag)
			slices.Sort(m.tags)
			if mayMove(tag) {
				r.movable[tag] = m.digest
			}
			fresh = append(fresh, m)
			return nil
		})
	}
	err = reads.Wait()
	return fresh, err
}

// findUntagged looks by their digests for the images of the attachments that seem to have none.
func (r *repository) findUntagged(ctx context.Context) error {
	r.untagged = map[v1.Hash]time.Time{}
	for _, m := range r.tagged() {
		belongs, ok := m.attachment()
		if !ok || belongs.Foreign || r.manifests[belongs.Of] != nil {
			continue
		}
		meta, err := r.Meta(ctx, belongs.Of.String())
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return err
		}
		r.untagged[belongs.Of] = meta.Published
	}
	return nil
}

// forgetMoved makes the next refresh read again the tags that now name another manifest.
func (r *repository) forgetMoved(ctx context.Context) error {
	heads, ctx := errgroup.WithContext(ctx)
	heads.SetLimit(registry.Parallelism)
	for tag, was := range r.movable {
		heads.Go(func() error {
			now, err := r.Client.Head(ctx, r.ref(tag))
			if err != nil && !errors.Is(err, cache.ErrNotFound) {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.seen[tag] = now == was
			return nil
		})
	}
	return heads.Wait()
}

// read returns nil for a manifest that is gone.
func (r *repository) read(ctx context.Context, tag string) (*manifest, error) {
	raw, err := r.Client.Manifest(ctx, r.ref(tag))
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	m, isNew := r.add(parseManifest(tag, raw))
	if !isNew {
		return m, nil
	}
	for _, child := range m.children {
		if _, err := r.read(ctx, child.String()); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// add returns the one manifest that the repository has of this digest.
func (r *repository) add(m *manifest) (_ *manifest, isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, seen := r.manifests[m.digest]; seen {
		return known, false
	}
	r.manifests[m.digest] = m
	return m, true
}

// family returns manifests and all below them that exist.
func (r *repository) family(manifests ...*manifest) []*manifest {
	var family []*manifest
	for _, m := range manifests {
		family = append(family, m)
		for _, digest := range m.children {
			if child := r.manifests[digest]; child != nil {
				family = append(family, r.family(child)...)
			}
		}
	}
	return family
}

// tagged returns the tagged manifests, in an order that does not depend on the network.
func (r *repository) tagged() []*manifest {
	var tagged []*manifest
	for _, m := range r.manifests {
		if len(m.tags) > 0 {
			tagged = append(tagged, m)
		}
	}
	slices.SortFunc(tagged, func(a, b *manifest) int { return slices.Compare(a.tags, b.tags) })
	return tagged
}

// id returns an image's NAME or NAME:VARIANT. One of the tree-hash step has its variant only in its tag.
func (r *repository) id(m *manifest) string {
	if i := slices.IndexFunc(m.tags, isTreeTag); m.meta.Key == "" && i >= 0 {
		return idOf(r.image, cache.ParseTag(m.tags[i]).Variant)
	}
	return idOf(r.image, m.meta.Variant)
}
