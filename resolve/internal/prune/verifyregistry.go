package prune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

func (p Pruner) verifyRegistry(ctx context.Context, repair bool) ([]Finding, error) {
	repos, err := p.repositories(ctx, &needs{pruner: p})
	if err != nil {
		return nil, err
	}
	findings := []Finding{}
	ownership := p.ownership(ctx)
	for _, repo := range repos {
		images := p.toVerify(repo)
		missing, err := repo.missingBlobs(ctx, images)
		if err != nil {
			return findings, err
		}
		for _, m := range images {
			damage, err := repo.damageOf(ctx, m, missing)
			if err != nil {
				return findings, err
			}
			misplaced := repo.misplacement(m)
			finding := Finding{Ref: repo.ref(m.mainTag()).String(), Place: "registry", Problem: cmp.Or(damage, misplaced)}

			// Deleting takes every tag along, so a whole image that has a good one stays.
			isOurs := p.owns(ownership, repo, m) || m.isBuildCache() && ownership.Covers(repo.image, m.meta)
			droppable := damage != "" && isOurs || misplaced != "" && len(m.tags) == 1
			if repair && droppable {
				if err := repo.remove(ctx, m); err != nil {
					return findings, err
				}
				finding.Repaired = true
			}
			findings = append(findings, finding)
		}
	}
	return findings, nil
}

// toVerify returns imgkey's images and build caches, and whatever has a key's tag. A part is checked with its index.
func (p Pruner) toVerify(repo *repository) []*manifest {
	tagged := repo.tagged()
	inIndex := map[v1.Hash]bool{}
	for _, m := range tagged {
		for _, child := range m.children {
			inIndex[child] = true
		}
	}
	return slices.DeleteFunc(tagged, func(m *manifest) bool {
		isForeign := m.meta.Key == "" && cache.ParseTag(m.mainTag()).Kind != cache.KeyTag && !m.isBuildCache()
		return isForeign || inIndex[m.digest] && m.servesOnlyItsIndex() || !p.inScope(repo.id(m))
	})
}

// misplacement says which of an image's tags is another key's, if one is.
func (r *repository) misplacement(m *manifest) string {
	for _, tag := range m.tags {
		if checked, _ := cache.CheckedRef(r.ref(tag)); m.meta.Key == "" && slices.Contains(m.tags, checked.Tag) {
			continue // A script has pushed it where tags are immutable.
		}
		if err := cache.CheckKey(r.ref(tag), m.meta.Key); err != nil {
			return err.Error()
		}
	}
	return ""
}

func (r *repository) missingBlobs(ctx context.Context, images []*manifest) (map[v1.Hash]bool, error) {
	asked := map[v1.Hash]bool{}
	missing := map[v1.Hash]bool{}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(registry.Parallelism)
	for _, m := range r.family(images...) {
		for _, b := range m.blobs {
			if asked[b.digest] {
				continue
			}
			asked[b.digest] = true
			checks.Go(func() error {
				has, err := r.Client.HasBlob(ctx, r.Name, b.digest)
				r.mu.Lock()
				defer r.mu.Unlock()
				missing[b.digest] = !has
				return err
			})
		}
	}
	err := checks.Wait()
	return missing, err
}

// damageOf says what an image lacks, or which of its tables of contents does not match its digest, or nothing.
func (r *repository) damageOf(ctx context.Context, image *manifest, missing map[v1.Hash]bool) (string, error) {
	family := r.family(image)
	for _, m := range family {
		for _, child := range m.children {
			if r.manifests[child] == nil {
				return fmt.Sprintf("the manifest %s is missing", child), nil
			}
		}
		for _, b := range m.blobs {
			if missing[b.digest] {
				return fmt.Sprintf("the blob %s is missing", b.digest), nil
			}
		}
	}
	for _, m := range family {
		for _, b := range m.blobs {
			sound, err := r.hasSoundTable(ctx, b)
			if err != nil {
				return "", err
			}
			if !sound {
				return fmt.Sprintf("the table of contents of %s is damaged", b.digest), nil
			}
		}
	}
	return "", nil
}

func (r *repository) hasSoundTable(ctx context.Context, b blob) (bool, error) {
	if b.table == nil {
		return true, nil
	}
	var packed bytes.Buffer
	layer := v1.Descriptor{Digest: b.digest, Size: b.size}
	err := r.Client.ReadRange(ctx, r.Name, layer, b.table.Start, b.table.End, &packed)
	if errors.Is(err, registry.ErrNoRanges) {
		return true, nil // Then no job reads it.
	}
	if err != nil {
		return false, err
	}
	_, err = b.table.Files(packed.Bytes())
	return err == nil, nil
}
