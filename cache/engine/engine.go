// Package engine keeps images in a Docker engine, through its API. It never asks the engine to push.
package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/imgkey/imgkey/internal/dockerapi"
)

const (
	// pingTimeout lets a busy engine answer, and keeps a dead one from holding up a command that does not need it.
	pingTimeout = 15 * time.Second
	// docker23API is the API version of Docker 23.
	docker23API = "1.42"
)

// ErrAbsent means that this machine has no engine to talk to, as opposed to one that answers with an error.
var ErrAbsent = errors.New("no Docker engine answers")

// Engine is a reachable Docker engine, or Podman behind its Docker API. It is safe for concurrent use.
type Engine struct {
	api    *client.Client
	podman bool
	modern bool
}

// Connect finds the engine that the docker command would use.
func Connect(ctx context.Context) (*Engine, error) {
	api, err := dockerapi.New()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}

	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	pong, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	switch {
	case errors.Is(err, dockerapi.ErrNoPodman):
		return nil, dockerapi.ErrNoPodman
	case cerrdefs.IsInternal(err), cerrdefs.IsUnavailable(err):
		return nil, fmt.Errorf("the Docker engine is failing: %w", err)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}

	podman := dockerapi.Command() == dockerapi.Podman
	return &Engine{
		api:    api,
		podman: podman,
		modern: podman || versions.GreaterThanOrEqualTo(pong.APIVersion, docker23API),
	}, nil
}

// Modern reports whether the engine unpacks zstd and builds with named contexts, as Podman and Docker 23 do.
func (e *Engine) Modern() bool {
	return e.modern
}

// Tag gives an image another reference.
func (e *Engine) Tag(ctx context.Context, image, ref string) error {
	_, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: image, Target: ref})
	return err
}

// Remove drops a reference, and the image if that was its last. It works even after the context has ended.
func (e *Engine) Remove(ctx context.Context, ref string) error {
	_, err := e.api.ImageRemove(context.WithoutCancel(ctx), ref, client.ImageRemoveOptions{PruneChildren: true})
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// RemoveIfUntagged deletes an image that has lost its last tag to a newer one, unless a container uses it.
func (e *Engine) RemoveIfUntagged(ctx context.Context, id string) {
	found, err := e.api.ImageInspect(ctx, id)
	if err != nil || len(found.RepoTags) > 0 {
		return
	}
	_ = e.Remove(ctx, id) // The engine refuses while a container uses the image.
}
