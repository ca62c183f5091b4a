package prune

import (
	"cmp"
	"context"
	"os"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
)

// lazyPlace is how a listing shows what lazy jobs have fetched of an image.
const lazyPlace index.Place = "lazy"

// inLazy returns the images of which lazy jobs have fetched a part.
func (p Pruner) inLazy() (images []held) {
	for _, folder := range lazy.Folders(p.Dir) {
		about, used, unreadable := folder.About()
		entry := index.Entry{Place: lazyPlace, Ref: cmp.Or(about.Ref, string(folder)), Digest: about.Digest, Used: used, Meta: about.Meta, Owner: about.Owner}
		image := p.hold(entry, folder.Sizes(), func(context.Context) error { return p.removeLazy(folder) })
		unlock, free := scratch.TryLock(folder.Lock(p.Dir))
		if unlock(); !free {
			image.policy.Keep = "a container uses it"
		} else if unreadable != nil {
			image.Name, image.policy.Drop = leavingName, leftBehind
		}
		images = append(images, image)
	}
	return images
}

func (p Pruner) removeLazy(folder lazy.Folder) error {
	unlock, free := scratch.TryLock(folder.Lock(p.Dir))
	defer unlock()
	if !free {
		return errChanged
	}
	return os.RemoveAll(string(folder))
}

func (p Pruner) verifyLazy(repair bool) (findings []Finding) {
	for _, folder := range lazy.Folders(p.Dir) {
		about, _, err := folder.About()
		unlock, idle := scratch.TryLock(folder.Lock(p.Dir)) // A running job has blocks that are half written.
		if unlock(); err != nil || !idle || !p.inScope(p.nameOf(cache.ParseRef(about.Ref), about.Meta.Variant)) {
			continue
		}
		finding := Finding{Ref: about.Ref, Place: string(lazyPlace)}
		if problem := folder.Check(about); problem != nil {
			finding.Problem, finding.Repaired = problem.Error(), repair && p.removeLazy(folder) == nil
		}
		findings = append(findings, finding)
	}
	return findings
}
