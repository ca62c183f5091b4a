package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/dockerapi"
)

var errRelayUnreachable = errors.New("the engine cannot reach the relay")

// Receive puts one manifest in the engine and tags it. Scratch files go in dir.
//
// The engine pulls the image from a relay, so it asks only for the layers that it lacks, and unpacks each while
// the next are arriving. An engine that cannot reach this machine's loopback, such as a remote one or Docker
// Desktop's, gets a Load instead.
func (e *Engine) Receive(ctx context.Context, ref cache.Ref, image *cache.Image, dir string) error {
	err := e.pullThroughRelay(ctx, ref, image)
	if errors.Is(err, errRelayUnreachable) {
		return e.Load(ctx, ref, image, dir)
	}
	return err
}

func (e *Engine) pullThroughRelay(ctx context.Context, ref cache.Ref, image *cache.Image) error {
	image, err := e.compatible(ctx, image)
	if err != nil {
		return err
	}
	pullCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	relay, err := startRelay(pullCtx, image, abort)
	if err != nil {
		return err
	}
	defer relay.close()
	defer e.Remove(ctx, relay.ref) //nolint:errcheck // Prune removes a tag that is left.

	err = e.pull(pullCtx, relay.ref)
	switch {
	case pullCtx.Err() != nil:
		return context.Cause(pullCtx)
	case err != nil && !relay.reached.Load():
		return errRelayUnreachable
	case err != nil:
		return err
	}
	return e.Tag(ctx, relay.ref, ref.String())
}

// pull has the engine pull from a registry on loopback.
func (e *Engine) pull(ctx context.Context, ref string) error {
	if e.podman {
		return pullWithPodman(ctx, ref)
	}
	reply, err := e.api.ImagePull(ctx, ref, client.ImagePullOptions{})
	if err != nil {
		return err
	}
	defer reply.Close()
	return errorInReply(reply)
}

// pullWithPodman runs the podman command, because Podman's Docker API has no way to allow plain HTTP.
func pullWithPodman(ctx context.Context, ref string) error {
	cmd := exec.CommandContext(ctx, dockerapi.Podman, "pull", "--quiet", "--tls-verify=false", ref)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("podman says: %s", bytes.TrimSpace(output))
	}
	return nil
}
