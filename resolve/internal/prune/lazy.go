package prune

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/container/mount"
)

// lazyPlace is how a listing shows what lazy jobs have fetched of an image.
const lazyPlace index.Place = "lazy"

// inLazy returns the images of which lazy jobs have fetched a part, the most recently used first.
func (p Pruner) inLazy(ctx context.Context) []held {
	folders := lazy.Folders(p.Dir)
	slices.SortFunc(folders, func(a, b lazy.Folder) int { return b.LastUse().Compare(a.LastUse()) })

	var images []held
	latestBuild := map[string]string{} // the digest, by reference
	for _, folder := range folders {
		about, unreadable := folder.About()
		latestBuild[about.Ref] = cmp.Or(latestBuild[about.Ref], about.Digest)
		image := p.holdLazy(folder, about)
		state := mount.StateOf(ctx, p.Dir, folder)
		image.Mounted = state >= mount.Mounted
		switch {
		case state == mount.InUse, state == mount.Unmounted && folder.InUse(p.Dir):
			image.keep(usedByContainer)
		case unreadable != nil:
			image.Name = leavingName
			image.policy.Drop = leftBehind
		case latestBuild[about.Ref] != about.Digest:
			image.policy.Drop = "another build of its key has been used since"
		}
		images = append(images, image)
	}
	return images
}

func (p Pruner) holdLazy(folder lazy.Folder, about lazy.About) held {
	entry := index.Entry{
		Place:  lazyPlace,
		Ref:    cmp.Or(about.Ref, string(folder)),
		Digest: about.Digest,
		Used:   folder.LastUse(),
		Meta:   about.Meta,
		Owner:  about.Owner,
	}
	return p.hold(entry, folder.Sizes(), func(ctx context.Context) error { return p.removeLazy(ctx, folder) })
}

// removeLazy also takes the image out of the engine, if it is mounted.
func (p Pruner) removeLazy(ctx context.Context, folder lazy.Folder) error {
	mount.Stop(ctx, p.Dir, folder)
	err := folder.Remove(p.Dir)
	if errors.Is(err, lazy.ErrInUse) {
		return errChanged
	}
	return err
}

func (p Pruner) verifyLazy(ctx context.Context, repair bool) []Finding {
	var findings []Finding
	for _, folder := range lazy.Folders(p.Dir) {
		about, problem := folder.About()
		if problem == nil {
			if !p.inScope(p.nameOf(cache.ParseRef(about.Ref), about.Meta.Variant)) {
				continue
			}
			problem = folder.Check(about)
		}
		finding := Finding{Ref: cmp.Or(about.Ref, string(folder)), Place: string(lazyPlace)}
		if problem != nil {
			finding.Problem = problem.Error()
			finding.Repaired = repair && p.removeLazy(ctx, folder) == nil
		}
		findings = append(findings, finding)
	}
	return findings
}
