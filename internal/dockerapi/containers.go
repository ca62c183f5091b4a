package dockerapi

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// maxFileSize is far more than any of the files that imgkey reads from an image.
const maxFileSize = 1 << 20

// ReadFile returns a file as a container of the image would see it, or fs.ErrNotExist.
// It creates a container, but does not start it.
func ReadFile(ctx context.Context, api *client.Client, image, path string) ([]byte, error) {
	created, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config:     &container.Config{Image: image, Entrypoint: []string{"unused"}},
		HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	if err != nil {
		return nil, err
	}
	defer Remove(ctx, api, created.ID) //nolint:errcheck // A container that never ran is harmless if it stays.

	copied, err := api.CopyFromContainer(ctx, created.ID, client.CopyFromContainerOptions{SourcePath: path})
	if cerrdefs.IsNotFound(err) {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	defer copied.Content.Close()

	archive := tar.NewReader(copied.Content)
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, maxFileSize))
}

// Remove kills and deletes a container, even if the context is already cancelled.
func Remove(ctx context.Context, api *client.Client, id string) error {
	options := client.ContainerRemoveOptions{Force: true, RemoveVolumes: true}
	_, err := api.ContainerRemove(context.WithoutCancel(ctx), id, options)
	return err
}
