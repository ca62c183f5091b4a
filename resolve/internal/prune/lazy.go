package prune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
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
		if unlock(); err != nil || !idle || !p.inScope(p.nameOf(cache.ParseRef(about.Ref), about.Meta)) {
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

// badTable says which layer of a published image has a table of contents that does not match its digest, if one has.
func (r *repository) badTable(ctx context.Context, image *manifest) (string, error) {
	for _, m := range r.family(image) {
		for _, b := range m.blobs {
			if b.table == nil {
				continue
			}
			var packed bytes.Buffer
			err := r.client.ReadRange(ctx, r.repo, v1.Descriptor{Digest: b.digest, Size: b.size}, b.table.Start, b.table.End, &packed)
			if errors.Is(err, registry.ErrNoRanges) {
				return "", nil // Then no job reads it.
			} else if err != nil {
				return "", err
			}
			if _, damaged := b.table.Files(packed.Bytes()); damaged != nil {
				return fmt.Sprintf("the table of contents of %s is damaged", b.digest), nil //nolint:nilerr // It is the finding.
			}
		}
	}
	return "", nil
}

// isRecord reports whether a manifest is the record of what a lazy job read.
func (m *manifest) isRecord() bool {
	return m.meta.Key == "" && !slices.ContainsFunc(m.tags, func(tag string) bool { return cache.ParseTag(tag).Kind != cache.ReadsTag })
}
