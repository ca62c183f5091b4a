package prune

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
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
	findings := p.verifyIndex(ctx, repair)
	stored, err := p.verifyStore(ctx, repair)
	findings = append(findings, stored...)
	if err != nil {
		return findings, err
	}
	findings = append(findings, p.verifyLazy(ctx, repair)...)
	if repair {
		return findings, p.tidyUp(ctx)
	}
	return findings, nil
}

// verifyIndex checks that what the index lists is there.
func (p Pruner) verifyIndex(ctx context.Context, repair bool) []Finding {
	findings := []Finding{}
	path := p.Dir.IndexFile()
	existed := exists(path)
	entries := p.Index.All()
	if existed && !exists(path) { // Any reader sets a damaged one aside.
		findings = append(findings, Finding{Ref: path, Place: "cache", Problem: "the index is damaged", Repaired: true})
	}
	if _, err := p.Engine(ctx); err != nil {
		p.warnOfAbsentEngine(entries, err)
		entries = slices.DeleteFunc(entries, func(entry index.Entry) bool { return entry.Place == index.Engine })
	}
	for _, entry := range entries {
		isStored := entry.Place == index.Engine || entry.Place == index.Store
		if !isStored || !p.inScope(p.nameOf(cache.ParseRef(entry.Ref), entry.Meta.Variant)) {
			continue
		}
		finding := Finding{Ref: entry.Ref, Place: string(entry.Place)}
		if p.isGone(ctx, entry) {
			finding.Problem = "the index lists it, and it is gone"
			finding.Repaired = repair
		}
		if finding.Repaired {
			p.Index.Forget(entry)
		}
		if finding.Problem != "" || entry.Place == index.Engine {
			findings = append(findings, finding)
		}
	}
	return findings
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (p Pruner) verifyStore(ctx context.Context, repair bool) ([]Finding, error) {
	refs, err := p.Store.List()
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, ref := range refs {
		if !p.inScope(p.nameOf(ref, cache.ParseTag(ref.Tag).Variant)) {
			continue
		}
		image, err := p.Store.Check(ctx, ref)
		if err == nil {
			err = cache.CheckKey(ref, image.Meta().Key)
		}
		finding := Finding{Ref: ref.String(), Place: string(index.Store)}
		switch {
		case ctx.Err() != nil:
			return findings, context.Cause(ctx)
		case errors.Is(err, cache.ErrNotFound):
			continue // It was pruned meanwhile.
		case err != nil && !local.IsDamage(err):
			return findings, err
		case err != nil:
			finding.Problem = err.Error()
			finding.Repaired = repair && p.Store.Untag(ctx, ref) == nil
		}
		findings = append(findings, finding)
	}
	return findings, nil
}
