package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
)

// Finding is the state of one image.
type Finding struct {
	Ref      string `json:"ref"`
	Place    string `json:"place"`
	Problem  string `json:"problem,omitempty"`
	Repaired bool   `json:"repaired,omitempty"` // it was dropped, so that the next resolve builds it
}

// Verify checks every image in scope. With repair it drops those that are broken.
func (p Pruner) Verify(ctx context.Context, repair bool) ([]Finding, error) {
	if p.Remote {
		return p.verifyRegistry(ctx, repair)
	}
	findings, path := []Finding{}, p.Dir.IndexFile()
	_, before := os.Stat(path)
	entries := p.Index.All()
	if _, after := os.Stat(path); before == nil && after != nil {
		findings = append(findings, Finding{Ref: path, Place: "cache", Problem: "the index is damaged", Repaired: true}) // Any reader sets it aside.
	}
	if _, err := p.Engine(ctx); err != nil {
		p.missEngine(entries, err)
		entries = slices.DeleteFunc(entries, func(entry index.Entry) bool { return entry.Place == index.Engine })
	}
	for _, entry := range entries {
		if entry.Place == index.Registry || !p.inScope(p.nameOf(cache.ParseRef(entry.Ref), entry.Meta)) {
			continue
		}
		finding := Finding{Ref: entry.Ref, Place: string(entry.Place)}
		if p.isGone(ctx, entry) {
			if finding.Problem, finding.Repaired = "the index lists it, and it is gone", repair; repair {
				p.Index.Forget(entry)
			}
		}
		if finding.Problem != "" || entry.Place == index.Engine {
			findings = append(findings, finding)
		}
	}
	refs, err := p.Store.List()
	if err != nil {
		return findings, err
	}
	for _, ref := range refs {
		if !p.inScope(p.nameOf(ref, cache.Meta{Variant: cache.ParseTag(ref.Tag).Variant})) {
			continue
		}
		image, problem := p.Store.Check(ctx, ref)
		if problem == nil {
			problem = cache.CheckKey(ref, image.Meta().Key)
		}
		if err := context.Cause(ctx); err != nil {
			return findings, err
		}
		finding := Finding{Ref: ref.String(), Place: string(index.Store)}
		switch {
		case errors.Is(problem, cache.ErrNotFound):
			continue // It was pruned meanwhile.
		case problem != nil && !local.IsDamage(problem):
			return findings, problem
		case problem != nil:
			finding.Problem, finding.Repaired = problem.Error(), repair && p.Store.Untag(ctx, ref) == nil
		}
		findings = append(findings, finding)
	}
	if findings = append(findings, p.verifyLazy(repair)...); repair {
		return findings, p.tidyUp(ctx)
	}
	return findings, nil
}

func (p Pruner) verifyRegistry(ctx context.Context, repair bool) ([]Finding, error) {
	repos, err := p.repositories(ctx, &needs{pruner: p})
	if err != nil {
		return nil, err
	}
	findings, title := []Finding{}, p.title(ctx)
	for _, repo := range repos {
		images := slices.DeleteFunc(repo.sorted(), func(m *manifest) bool {
			return m.meta.Key == "" && cache.ParseTag(mainTag(m)).Kind != cache.KeyTag || !p.inScope(repo.id(m))
		})
		missing, err := repo.missingBlobs(ctx, images)
		if err != nil {
			return findings, err
		}
		for _, m := range images {
			finding := Finding{Ref: repo.repo + ":" + mainTag(m), Place: "registry", Problem: repo.lacks(m, missing)}
			if finding.Problem == "" {
				if finding.Problem, err = repo.badTable(ctx, m); err != nil {
					return findings, err
				}
			}
			// Deleting takes every tag along, so a whole image that has a good one stays.
			droppable := finding.Problem != "" && p.owns(title, repo, m) || len(m.tags) == 1 && m.meta.Key == ""
			for _, tag := range m.tags {
				if err := cache.CheckKey(cache.Ref{Repo: repo.repo, Tag: tag}, m.meta.Key); err != nil {
					finding.Problem, droppable = cmp.Or(finding.Problem, err.Error()), droppable || len(m.tags) == 1
				}
			}
			if repair && finding.Problem != "" && droppable {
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

func (r *repository) missingBlobs(ctx context.Context, images []*manifest) (map[v1.Hash]bool, error) {
	asked, missing := map[v1.Hash]bool{}, map[v1.Hash]bool{}
	checks, checking := errgroup.WithContext(ctx)
	checks.SetLimit(registry.Parallelism)
	for _, image := range images {
		for _, m := range r.family(image) {
			for _, b := range m.blobs {
				if asked[b.digest] {
					continue
				}
				asked[b.digest] = true
				checks.Go(func() error {
					has, err := r.client.HasBlob(checking, r.repo, b.digest)
					r.mu.Lock()
					defer r.mu.Unlock()
					missing[b.digest] = !has
					return err
				})
			}
		}
	}
	return missing, checks.Wait()
}

func (r *repository) lacks(image *manifest, missing map[v1.Hash]bool) string {
	for _, m := range r.family(image) {
		if i := slices.IndexFunc(m.children, func(child v1.Hash) bool { return r.manifests[child] == nil }); i >= 0 {
			return fmt.Sprintf("the manifest %s is missing", m.children[i])
		}
		if i := slices.IndexFunc(m.blobs, func(b blob) bool { return missing[b.digest] }); i >= 0 {
			return fmt.Sprintf("the blob %s is missing", m.blobs[i].digest)
		}
	}
	return ""
}
