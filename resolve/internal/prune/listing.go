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
	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// manifest is as much of one as a prune needs. Thousands are held at once, so it keeps no list of inputs.
type manifest struct {
	digest     v1.Hash
	size       int64
	tags       []string
	meta       cache.Meta
	blobs      []blob // the config first
	children   []v1.Hash
	lease      *lease.State
	filesOf    string
	note       published.Note
	replacedAt time.Time // as its note says
	claimed    bool      // by a tag that appeared or moved after the plan was made
}

type blob struct {
	digest      v1.Hash
	size        int64
	mountedFrom string
	table       *chunked.Table // of a lazy layer
}

// repository is the tagged manifests of one repository, and the children of its indexes.
type repository struct {
	client     *registry.Client
	name, repo string

	mu             sync.Mutex
	manifests      map[v1.Hash]*manifest
	seen           map[string]bool    // tags
	movable        map[string]v1.Hash // the tags to watch, with where each was last seen
	noReferrersAPI bool
	looked         time.Time // when the last second look ended
	took           time.Duration
}

func newRepository(client *registry.Client, name, repo string) *repository {
	return &repository{client: client, name: name, repo: repo, manifests: map[v1.Hash]*manifest{}, seen: map[string]bool{}, movable: map[string]v1.Hash{}}
}

// refresh reads the tags that it has not seen yet, and returns their manifests. It is all or nothing.
func (r *repository) refresh(ctx context.Context) (fresh []*manifest, err error) {
	tags, err := r.client.Tags(ctx, r.repo)
	if err != nil {
		return nil, err
	}
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(registry.Parallelism)
	for _, tag := range tags {
		if r.seen[tag] {
			continue
		}
		r.seen[tag] = true
		reads.Go(func() error {
			m, err := r.read(reading, tag)
			if m != nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				m.tags, fresh = append(m.tags, tag), append(fresh, m)
				if slices.Sort(m.tags); m.mayMove(tag) {
					r.movable[tag] = m.digest
				}
			}
			return err
		})
	}
	err = reads.Wait()
	return fresh, err
}

// forgetMoved makes the next refresh read again the tags that now name another manifest.
func (r *repository) forgetMoved(ctx context.Context) error {
	heads, asking := errgroup.WithContext(ctx)
	heads.SetLimit(registry.Parallelism)
	for tag, was := range r.movable {
		heads.Go(func() error {
			now, err := r.client.Head(asking, cache.Ref{Repo: r.repo, Tag: tag})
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
	raw, err := r.client.Manifest(ctx, cache.Ref{Repo: r.repo, Tag: tag})
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	m, err := digested(raw)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	known, seen := r.manifests[m.digest]
	if !seen {
		r.manifests[m.digest] = m
	}
	r.mu.Unlock()
	if seen {
		return known, nil
	}
	for _, child := range m.children {
		if _, err := r.read(ctx, child.String()); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func digested(raw []byte) (*manifest, error) {
	doc, err := cache.ParseDocument(raw)
	m := &manifest{digest: cache.Hash(raw), size: int64(len(raw)), meta: cache.ReadMetaWithoutInputs(doc.Annotations), filesOf: doc.Annotations[cache.FilesOf]}
	m.note, _ = published.Parse(doc.Annotations)
	if state, isLease := lease.Parse(doc.Annotations); isLease {
		m.lease = &state
	}
	for _, child := range doc.Manifests {
		m.children = append(m.children, child.Digest)
	}
	doc.Manifests = nil
	for _, d := range doc.References() {
		b := blob{digest: d.Digest, size: d.Size, mountedFrom: d.Annotations[cache.MountedFrom]}
		if table, err := chunked.Locate(d.Annotations); err == nil {
			b.table = &table
		}
		m.blobs = append(m.blobs, b)
	}
	return m, err
}

// family returns manifests and all below them that exist.
func (r *repository) family(manifests ...*manifest) (family []*manifest) {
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

// sorted returns the tagged manifests in an order that does not depend on the network.
func (r *repository) sorted() (tagged []*manifest) {
	for _, m := range r.manifests {
		if len(m.tags) > 0 {
			tagged = append(tagged, m)
		}
	}
	slices.SortFunc(tagged, func(a, b *manifest) int { return slices.Compare(a.tags, b.tags) })
	return tagged
}
