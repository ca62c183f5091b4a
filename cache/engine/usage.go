package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
)

// Listed is one of the engine's images.
type Listed struct {
	ID    string
	Refs  []string
	InUse bool             // by a container, running or not
	Parts map[string]int64 // the sizes of its layers, under names that are equal where a layer is shared
}

// List returns all of the engine's images, whoever put them there.
func (e *Engine) List(ctx context.Context) ([]Listed, error) {
	images, err := e.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return nil, err
	}
	used, err := e.UsedImages(ctx)
	if err != nil {
		return nil, err
	}
	var listed []Listed
	for _, image := range images.Items {
		parts, err := e.parts(ctx, image.ID, image.Size)
		if cerrdefs.IsNotFound(err) || errors.Is(err, cache.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		listed = append(listed, Listed{ID: image.ID, Refs: image.RepoTags, InUse: used[image.ID], Parts: parts})
	}
	return listed, nil
}

// UsedImages returns the IDs of the images that containers use.
func (e *Engine) UsedImages(ctx context.Context) (map[string]bool, error) {
	containers, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true})
	used := map[string]bool{}
	for _, container := range containers.Items {
		used[container.ImageID] = true
	}
	return used, err
}

// parts reads the sizes from the history, the only place where the API has them. It does not say which
// step is which layer, so a layer is named by the steps up to it, and by as many digests: a reproducible
// build's steps alone are alike in all its images.
func (e *Engine) parts(ctx context.Context, id string, size int64) (map[string]int64, error) {
	details, err := e.Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	history, err := e.api.ImageHistory(ctx, id)
	parts, chain := map[string]int64{}, ""
	for _, step := range slices.Backward(history.Items) {
		if step.Size > 0 && len(parts) < len(details.DiffIDs) {
			chain = cache.Hash(fmt.Append(nil, chain, details.DiffIDs[len(parts)], step.Created, step.CreatedBy, step.Size)).Hex
			parts[chain] = step.Size
		}
	}
	if len(parts) == 0 {
		parts[id] = size // An image need not have a history.
	}
	return parts, err
}

// BuildCacheSize returns the bytes in the cache of the engine's own BuildKit.
func (e *Engine) BuildCacheSize(ctx context.Context) (int64, error) {
	if e.podman {
		return 0, nil // Its cache is images with no tag.
	}
	usage, err := e.api.DiskUsage(ctx, client.DiskUsageOptions{BuildCache: true})
	return usage.BuildCache.TotalSize, err
}

// TrimBuildCache drops the least recently used of that cache until keep bytes are left.
func (e *Engine) TrimBuildCache(ctx context.Context, keep int64) error {
	if e.podman {
		return nil
	}
	_, err := e.api.BuildCachePrune(ctx, client.BuildCachePruneOptions{All: true, ReservedSpace: keep})
	return err
}

// PulledAncestors returns the references, by digest, of the pulled images that an image is built on.
func (e *Engine) PulledAncestors(ctx context.Context, image string) (refs []string) {
	child, err := e.Inspect(ctx, image)
	if err != nil {
		return nil
	}
	images, _ := e.api.ImageList(ctx, client.ImageListOptions{}) // With no list there are none to name.
	for _, other := range images.Items {
		if len(other.RepoDigests) == 0 || other.ID == child.ID {
			continue
		}
		details, err := e.Inspect(ctx, other.ID)
		if n := len(details.DiffIDs); err == nil && n <= len(child.DiffIDs) && slices.Equal(details.DiffIDs, child.DiffIDs[:n]) {
			refs = append(refs, other.RepoDigests[0])
		}
	}
	return refs
}
