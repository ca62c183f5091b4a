// Package dockerapi finds the engine that the docker command would use.
package dockerapi

import (
	"context"
	"io"
	"net"
	"os"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/connhelper/commandconn"
	"github.com/moby/moby/client"
)

// New returns a client, and makes no request. It leaves contexts and SSH to the docker command, which alone knows all
// their settings.
func New() (*client.Client, error) {
	if Command() == Podman {
		return client.New(client.WithHost("http://podman.invalid"), client.WithDialContext(dialPodman))
	}
	host := os.Getenv("DOCKER_HOST")
	direct := host != "" && !strings.HasPrefix(host, "ssh://")
	if host == "" && os.Getenv("DOCKER_CONTEXT") == "" {
		current := config.LoadDefaultConfigFile(io.Discard).CurrentContext
		direct = current == "" || current == "default"
	}
	if direct {
		return client.New(client.FromEnv)
	}
	return client.New(client.WithHost("http://docker.invalid"), client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) {
		return commandconn.New(ctx, "docker", "system", "dial-stdio")
	}))
}
