package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
)

// Details is what the engine reports about an image.
type Details struct {
	ID       string
	Platform v1.Platform
	DiffIDs  []v1.Hash
	OnBuild  []string
	Env      []string
	Tags     []string // its references by tag
	Digests  []string // and by digest
	Pulled   bool     // the image has been in a registry
}

// Inspect finds an image by reference or ID, or returns cache.ErrNotFound.
func (e *Engine) Inspect(ctx context.Context, image string) (Details, error) {
	found, err := e.api.ImageInspect(ctx, image)
	if cerrdefs.IsNotFound(err) {
		return Details{}, cache.ErrNotFound
	}
	if err != nil {
		return Details{}, fmt.Errorf("asking the Docker engine for %s: %w", image, err)
	}

	details := Details{
		ID:       found.ID,
		Platform: v1.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant},
		Tags:     found.RepoTags,
		Digests:  found.RepoDigests,
		Pulled:   e.wasPulled(found),
	}
	if found.Config != nil {
		details.OnBuild = found.Config.OnBuild
		details.Env = found.Config.Env
	}
	for _, layer := range found.RootFS.Layers {
		diffID, err := v1.NewHash(layer)
		if err != nil {
			return Details{}, err
		}
		details.DiffIDs = append(details.DiffIDs, diffID)
	}
	return details, nil
}

// wasPulled reports whether an image has been in a registry. In Docker's classic store only such an image has a
// repository digest. Podman and containerd's store give one to local builds too, so there only its name can tell.
func (e *Engine) wasPulled(image client.ImageInspectResult) bool {
	inContainerd := image.Descriptor != nil
	if e.podman || inContainerd {
		return slices.ContainsFunc(image.RepoDigests, namesRegistry)
	}
	return len(image.RepoDigests) > 0
}

// namesRegistry reports whether a reference starts with a registry's host.
// Docker Hub does not count, because engines put its name before any short one.
func namesRegistry(ref string) bool {
	host, _, hasPath := strings.Cut(strings.TrimPrefix(ref, "docker.io/"), "/")
	return hasPath && strings.ContainsAny(host, ".:")
}

// ID returns the ID of an image, or "" if the engine lacks it or fails. Inspect tells the two apart.
func (e *Engine) ID(ctx context.Context, image string) string {
	details, err := e.Inspect(ctx, image)
	if err != nil {
		return ""
	}
	return details.ID
}

// Step is one entry of an image's history.
type Step struct {
	Command string
	Created time.Time
}

// Steps returns an image's history, the first step first.
func (e *Engine) Steps(ctx context.Context, image string) ([]Step, error) {
	history, err := e.api.ImageHistory(ctx, image)
	if err != nil {
		return nil, err
	}
	var steps []Step
	for _, step := range slices.Backward(history.Items) {
		steps = append(steps, Step{Command: step.CreatedBy, Created: time.Unix(step.Created, 0)})
	}
	return steps, nil
}

// PulledAncestors returns the references, by digest, of the pulled images that an image is built on.
// It leaves out whatever the engine fails to report.
func (e *Engine) PulledAncestors(ctx context.Context, image string) []string {
	child, err := e.Inspect(ctx, image)
	if err != nil {
		return nil
	}
	images, err := e.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return nil
	}

	var refs []string
	for _, other := range images.Items {
		if len(other.RepoDigests) == 0 || other.ID == child.ID {
			continue
		}
		details, err := e.Inspect(ctx, other.ID)
		if err != nil {
			continue
		}
		if commonLayers(child.DiffIDs, details.DiffIDs) == len(details.DiffIDs) {
			refs = append(refs, other.RepoDigests[0])
		}
	}
	return refs
}

// commonLayers returns how many layers two images share at the bottom.
func commonLayers(a, b []v1.Hash) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
