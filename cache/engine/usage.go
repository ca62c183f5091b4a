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
	Parts map[string]int64 // the sizes of its layers; a shared layer has the same name in each image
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
		parts, err := e.layerSizes(ctx, image.ID)
		if cerrdefs.IsNotFound(err) || errors.Is(err, cache.ErrNotFound) {
			continue // It has been removed since it was listed.
		}
		if err != nil {
			return nil, err
		}
		if len(parts) == 0 {
			parts[image.ID] = image.Size // An image need not have a history.
		}
		listed = append(listed, Listed{
			ID:    image.ID,
			Refs:  image.RepoTags,
			InUse: used[image.ID],
			Parts: parts,
		})
	}
	return listed, nil
}

// UsedImages returns the IDs of the images that containers use.
func (e *Engine) UsedImages(ctx context.Context) (map[string]bool, error) {
	containers, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, container := range containers.Items {
		used[container.ImageID] = true
	}
	return used, nil
}

// layerSizes returns the sizes of an image's layers, under names that are equal where images share a layer.
//
// The API has the sizes only in the history, which does not say which step made which layer. So the name of the
// nth layer is a hash of the first n steps that have a size, and of the first n diff IDs. The steps alone would
// not do: in reproducible builds they are the same for different content.
func (e *Engine) layerSizes(ctx context.Context, id string) (map[string]int64, error) {
	details, err := e.Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	history, err := e.api.ImageHistory(ctx, id)
	if err != nil {
		return nil, err
	}

	sizes := map[string]int64{}
	name := ""
	for _, step := range slices.Backward(history.Items) {
		n := len(sizes)
		if step.Size <= 0 || n == len(details.DiffIDs) {
			continue
		}
		name = cache.Hash(fmt.Append(nil, name, details.DiffIDs[n], step.Created, step.CreatedBy, step.Size)).Hex
		sizes[name] = step.Size
	}
	return sizes, nil
}

// BuildCacheSize returns the bytes in the cache of the engine's own BuildKit.
func (e *Engine) BuildCacheSize(ctx context.Context) (int64, error) {
	if e.podman {
		return 0, nil // Podman keeps its build cache as untagged images.
	}
	usage, err := e.api.DiskUsage(ctx, client.DiskUsageOptions{BuildCache: true})
	if err != nil {
		return 0, err
	}
	return usage.BuildCache.TotalSize, nil
}

// TrimBuildCache drops the least recently used of that cache until keep bytes are left.
func (e *Engine) TrimBuildCache(ctx context.Context, keep int64) error {
	if e.podman {
		return nil
	}
	_, err := e.api.BuildCachePrune(ctx, client.BuildCachePruneOptions{All: true, ReservedSpace: keep})
	return err
}
