// Package dockerapi connects to the engine that the docker command would use, or to Podman.
package dockerapi

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/connhelper/commandconn"
	"github.com/moby/moby/client"
)

// New returns a client for the engine. It makes no request.
func New() (*client.Client, error) {
	if Command() == Podman {
		return client.New(client.WithHost("http://podman.invalid"), client.WithDialContext(dialPodman))
	}
	if needsDockerCommand() {
		return client.New(client.WithHost("http://docker.invalid"), client.WithDialContext(dialDockerCommand))
	}
	return client.New(client.FromEnv)
}

// needsDockerCommand reports whether the engine is reached through SSH or a Docker context.
// Only the docker command knows all the settings of those.
func needsDockerCommand() bool {
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		return strings.HasPrefix(host, "ssh://")
	}
	if os.Getenv("DOCKER_CONTEXT") != "" {
		return true
	}
	current := config.LoadDefaultConfigFile(io.Discard).CurrentContext
	return current != "" && current != "default"
}

func dialDockerCommand(ctx context.Context, _, _ string) (net.Conn, error) {
	return commandconn.New(ctx, Docker, "system", "dial-stdio")
}

// Has reports whether the engine runs with one of these security options, such as rootless.
func Has(info client.SystemInfoResult, options ...string) bool {
	for _, option := range info.Info.SecurityOptions {
		// An option looks like "name=seccomp,profile=builtin".
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		if slices.Contains(options, name) {
			return true
		}
	}
	return false
}
