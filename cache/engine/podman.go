package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/dockerapi"
)

// receiveInPodman is Receive for Podman, which loads no partial archive. It does not know the compressed digest
// of a layer that it has built, but it does recognise the layer in a manifest that lists it as plain tar.
func (e *Engine) receiveInPodman(ctx context.Context, ref cache.Ref, image *cache.Image, dir string) error {
	config, err := image.ConfigFile(ctx)
	if err != nil {
		return err
	}
	diffIDs := config.RootFS.DiffIDs
	held := e.mostLayersInCommon(ctx, diffIDs)

	err = e.pullThroughRelay(ctx, ref, listingAsPlain(image, diffIDs[:held]), nil)
	if errors.Is(err, errLayerRefused) {
		// Podman has lost a layer since we looked, or does not know it by its diff ID.
		err = e.pullThroughRelay(ctx, ref, image, nil)
	}
	if errors.Is(err, errRelayUnreachable) {
		return e.Load(ctx, ref, image, dir)
	}
	return err
}

// mostLayersInCommon returns how many of an image's lowest layers one of the engine's images has too.
// It leaves out whatever the engine fails to report.
func (e *Engine) mostLayersInCommon(ctx context.Context, diffIDs []v1.Hash) int {
	images, err := e.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return 0
	}
	most := 0
	for _, image := range images.Items {
		if details, err := e.Inspect(ctx, image.ID); err == nil {
			most = max(most, commonLayers(diffIDs, details.DiffIDs))
		}
	}
	return most
}

// listingAsPlain returns a manifest whose lowest layers are listed as plain tar with these diff IDs.
// Their sizes are unknown, so they are refused.
func listingAsPlain(image *cache.Image, diffIDs []v1.Hash) *cache.Image {
	if len(diffIDs) == 0 {
		return image
	}
	mediaType := types.OCIUncompressedLayer
	if image.MediaType == types.DockerManifestSchema2 {
		mediaType = types.DockerUncompressedLayer
	}

	copied := *image
	copied.Layers = slices.Clone(image.Layers)
	for n, diffID := range diffIDs {
		copied.Layers[n] = cache.Blob{
			Descriptor: v1.Descriptor{MediaType: mediaType, Digest: diffID, Size: unknownSize},
			Open:       refuseLayer,
		}
	}
	return copied.Sealed()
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
