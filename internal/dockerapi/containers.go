package dockerapi

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// maxFile is far more than any of the files that imgkey reads from an image.
const maxFile = 1 << 20

// ReadFile returns a file as a container of the image would see it, or fs.ErrNotExist. It runs nothing.
func ReadFile(ctx context.Context, api *client.Client, image, path string) ([]byte, error) {
	created, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config: &container.Config{Image: image, Entrypoint: []string{"unused"}}, HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	if err != nil {
		return nil, err
	}
	defer Remove(ctx, api, created.ID) //nolint:errcheck // It never ran, and holds nothing.
	copied, err := api.CopyFromContainer(ctx, created.ID, client.CopyFromContainerOptions{SourcePath: path})
	if cerrdefs.IsNotFound(err) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer copied.Content.Close()
	archive := tar.NewReader(copied.Content)
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, maxFile))
}

// Remove kills and deletes a container. It works after the context has ended.
func Remove(ctx context.Context, api *client.Client, id string) error {
	_, err := api.ContainerRemove(context.WithoutCancel(ctx), id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return err
}

// Has reports whether the engine runs with one of these security options, such as rootless.
func Has(info client.SystemInfoResult, options ...string) bool {
	return slices.ContainsFunc(info.Info.SecurityOptions, func(option string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		return slices.Contains(options, name)
	})
}
