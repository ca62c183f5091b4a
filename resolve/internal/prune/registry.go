package prune

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
)

func (p Pruner) surveyRegistry(ctx context.Context, n *needs) (*Plan, error) {
	repos, err := p.repositories(ctx, n)
	if err != nil {
		return nil, err
	}
	ownership := p.ownership(ctx)
	listed := map[string]bool{}
	for _, repo := range repos {
		_, path, _ := strings.Cut(repo.Name, "/")
		listed[path] = true
		if err := p.dateTreeTags(ctx, repo); err != nil {
			return nil, err
		}
		if err := repo.findUntagged(ctx); err != nil {
			return nil, err
		}
		for _, m := range repo.tagged() {
			if p.owns(ownership, repo, m) {
				n.noteStored(repo.id(m), m.tags...)
			}
		}
	}
	if err := n.compute(ctx); err != nil {
		return nil, err
	}
	if !n.lenient && !n.described {
		return nil, fault.Invalid("nothing here describes an image, so there is no telling which are needed: " +
			"pass the --context or --script that they are built with")
	}

	trees := p.Project.Trees(ctx)
	defer trees.Close()
	plan := &Plan{}
	for _, repo := range repos {
		j := &judge{Pruner: p, repo: repo, needs: n, ownership: ownership, trees: trees, listed: listed}
		plan.candidates = append(plan.candidates, j.candidates()...)
	}
	return plan, nil
}

// owns reports whether imgkey published an image from this project, or was told to take it for its own.
func (p Pruner) owns(ownership Ownership, repo *repository, m *manifest) bool {
	if m.meta.Key == "" {
		return p.isClaimedTreeImage(m)
	}
	return ownership.Covers(repo.image, m.meta)
}

func (p Pruner) isClaimedTreeImage(m *manifest) bool {
	return p.TreeTags && m.meta.Key == "" && slices.ContainsFunc(m.tags, isTreeTag)
}

// dateTreeTags takes the age of an image of the tree-hash step from its config.
func (p Pruner) dateTreeTags(ctx context.Context, repo *repository) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(registry.Parallelism)
	for _, m := range repo.tagged() {
		if !p.isClaimedTreeImage(m) {
			continue
		}
		reads.Go(func() error {
			image, err := repo.Client.Get(ctx, repo.ref(m.digest.String()))
			if err != nil {
				return err
			}
			config, err := image.Manifests()[0].ConfigFile(ctx)
			if err != nil {
				return err
			}
			m.meta.Published = config.Created.Time
			return nil
		})
	}
	return reads.Wait()
}
