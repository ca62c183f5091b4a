package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
)

var (
	errRelayUnreachable = errors.New("the engine cannot reach the relay")
	errLayerRefused     = errors.New("the engine asks for a layer that it was thought to have")
)

// Receive puts one manifest in the engine and tags it. It avoids reading the layers that the engine has.
// Scratch files go in dir. It tells unpacked what share of the image is ready, whenever the engine says.
//
// The engine pulls the image from a relay, so that it unpacks each layer while the next are arriving. It gets an
// archive instead if it cannot reach this machine's loopback, as a remote engine or Docker Desktop's cannot, or if
// its pull would fetch layers that it has.
func (e *Engine) Receive(
	ctx context.Context, ref cache.Ref, image *cache.Image, dir string, unpacked func(share float64),
) error {
	image, err := withConfigInMemory(ctx, image)
	if err != nil {
		return err
	}
	if e.podman {
		return e.receiveInPodman(ctx, ref, image, dir)
	}

	held, loaded := e.probe(ctx, ref, image)
	if loaded {
		return nil
	}
	served, err := e.compatible(ctx, image)
	if err != nil {
		return err
	}
	served = refusingLayers(served, layersToRefuse(image.Layers, held))
	err = e.pullThroughRelay(ctx, ref, served, followUnpacking(served.Layers, unpacked))
	if errors.Is(err, errRelayUnreachable) || errors.Is(err, errLayerRefused) {
		return e.loadAbove(ctx, ref, image, held, dir)
	}
	return err
}

// withConfigInMemory returns a copy of a manifest whose config can be read many times at no cost.
func withConfigInMemory(ctx context.Context, image *cache.Image) (*cache.Image, error) {
	config, err := image.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	copied := *image
	copied.Config.Open = cache.BytesBlob("", config).Open
	return &copied, nil
}

// refusingLayers returns a copy of a manifest in which the layers at some positions are refused.
// The pull goes ahead as long as the engine asks for none of them.
func refusingLayers(image *cache.Image, positions []int) *cache.Image {
	copied := *image
	copied.Layers = slices.Clone(image.Layers)
	for _, n := range positions {
		copied.Layers[n].Open = refuseLayer
	}
	return &copied
}

func refuseLayer(context.Context) (io.ReadCloser, error) {
	return nil, errLayerRefused
}

// followUnpacking weighs each layer by its size. containerd's store speaks only of whole layers.
func followUnpacking(layers []cache.Blob, unpacked func(share float64)) func(layerStatus) {
	ready := make([]float64, len(layers))
	return func(message layerStatus) {
		var done, all float64
		for i, layer := range layers {
			switch {
			case message.ID == "" || !strings.HasPrefix(layer.Digest.Hex, message.ID):
			case message.Status == "Pull complete" || message.Status == "Already exists":
				ready[i] = 1
			case message.Status == "Extracting" && message.ProgressDetail.Total > 0:
				ready[i] = float64(message.ProgressDetail.Current) / float64(message.ProgressDetail.Total)
			}
			weight := float64(max(layer.Size, 1))
			done += ready[i] * weight
			all += weight
		}
		if done > 0 {
			unpacked(done / all)
		}
	}
}

func (e *Engine) pullThroughRelay(
	ctx context.Context, ref cache.Ref, image *cache.Image, tell func(layerStatus),
) error {
	pullCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	relay, err := startRelay(pullCtx, image, abort)
	if err != nil {
		return err
	}
	defer relay.close()
	defer e.Remove(ctx, relay.ref) //nolint:errcheck // Prune removes a tag that is left.

	err = e.pull(pullCtx, relay.ref, tell)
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
func (e *Engine) pull(ctx context.Context, ref string, tell func(layerStatus)) error {
	if e.podman {
		return pullWithPodman(ctx, ref)
	}
	reply, err := e.api.ImagePull(ctx, ref, client.ImagePullOptions{})
	if err != nil {
		return err
	}
	defer reply.Close()
	return readReply(reply, tell)
}
