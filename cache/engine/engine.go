// Package engine keeps images in a Docker engine, through its API. It never asks the engine to push.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/dockerapi"
)

const (
	// pingLimit lets a busy engine answer, and a dead one not hold up a command that can do without.
	pingLimit = 15 * time.Second
	// zstdSince is the API version of Docker 23, the first to unpack zstd.
	zstdSince = "1.42"
)

// ErrAbsent means that this machine has no engine to talk to, as opposed to one that answers with an error.
var ErrAbsent = errors.New("no Docker engine answers")

// Engine is a reachable Docker engine. It is safe for concurrent use.
type Engine struct {
	api    *client.Client
	zstd   bool
	podman bool
}

// Connect finds the engine that the docker command would use.
func Connect(ctx context.Context) (*Engine, error) {
	api, err := dockerapi.New()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	ctx, cancel := context.WithTimeout(ctx, pingLimit)
	defer cancel()
	pong, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	switch {
	case errors.Is(err, dockerapi.ErrNoPodman):
		return nil, dockerapi.ErrNoPodman
	case cerrdefs.IsInternal(err) || cerrdefs.IsUnavailable(err):
		return nil, fmt.Errorf("the Docker engine is failing: %w", err)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	podman := dockerapi.Command() == dockerapi.Podman
	return &Engine{api: api, podman: podman, zstd: podman || versions.GreaterThanOrEqualTo(pong.APIVersion, zstdSince)}, nil
}

// Modern reports whether it is Docker 23 or later, which unpacks zstd and builds with named contexts.
func (e *Engine) Modern() bool { return e.zstd }

// Details is what the engine tells of an image.
type Details struct {
	ID       string
	Platform v1.Platform
	DiffIDs  []v1.Hash
	OnBuild  []string
	Pulled   bool // it has been in a registry
}

// Inspect finds an image by reference or ID, or returns cache.ErrNotFound.
func (e *Engine) Inspect(ctx context.Context, image string) (Details, error) {
	found, err := e.api.ImageInspect(ctx, image)
	if cerrdefs.IsNotFound(err) {
		return Details{}, cache.ErrNotFound
	} else if err != nil {
		return Details{}, fmt.Errorf("asking the Docker engine for %s: %w", image, err)
	}
	details := Details{
		ID: found.ID, Pulled: slices.ContainsFunc(found.RepoDigests, func(ref string) bool { return !e.digestsAll(found.Descriptor != nil) || hasHost(ref) }),
		Platform: v1.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant},
	}
	for _, layer := range found.RootFS.Layers {
		diffID, malformed := v1.NewHash(layer)
		details.DiffIDs, err = append(details.DiffIDs, diffID), errors.Join(err, malformed)
	}
	if found.Config != nil {
		details.OnBuild = found.Config.OnBuild
	}
	return details, err
}

// digestsAll reports whether the engine gives a digest to what it builds too, as Podman and containerd's store do.
func (e *Engine) digestsAll(containerd bool) bool { return e.podman || containerd }

// hasHost is the only sign left there that an image may be a registry's. A short name counts as this machine's own.
func hasHost(ref string) bool {
	host, _, nested := strings.Cut(strings.TrimPrefix(ref, "docker.io/"), "/")
	return nested && strings.ContainsAny(host, ".:")
}

// ID returns the ID of an image, or nothing if the engine lacks it or fails. Inspect tells the two apart.
func (e *Engine) ID(ctx context.Context, image string) string {
	details, _ := e.Inspect(ctx, image)
	return details.ID
}

// Steps returns the commands in an image's history.
func (e *Engine) Steps(ctx context.Context, image string) (steps []string, err error) {
	history, err := e.api.ImageHistory(ctx, image)
	for _, step := range history.Items {
		steps = append(steps, step.CreatedBy)
	}
	return steps, err
}

// Tag gives an image another reference.
func (e *Engine) Tag(ctx context.Context, image, ref string) error {
	_, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: image, Target: ref})
	return err
}

// Remove drops a reference, and the image if that was its last. It works after the context has ended.
func (e *Engine) Remove(ctx context.Context, ref string) error {
	_, err := e.api.ImageRemove(context.WithoutCancel(ctx), ref, client.ImageRemoveOptions{PruneChildren: true})
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// RemoveIfUntagged deletes an image that has lost its last tag to a newer one, unless a container uses it.
func (e *Engine) RemoveIfUntagged(ctx context.Context, id string) {
	if found, err := e.api.ImageInspect(ctx, id); err == nil && len(found.RepoTags) == 0 {
		_ = e.Remove(ctx, id) // The engine refuses while a container uses it.
	}
}
