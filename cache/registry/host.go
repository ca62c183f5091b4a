package registry

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// API is what a registry offers beside the distribution API, for deleting and for logging in.
type API string

// The supported APIs.
const (
	Distribution API = "distribution"
	ECR          API = "ecr"
	GHCR         API = "ghcr"
)

// host is one registry. It is the authenticator of all its sessions, so that new credentials reach them all.
type host struct {
	registry name.Registry
	api      API
	ecr      ecrAPI
	ghcr     ghcrAPI

	guard            *guard
	sessionTransport http.RoundTripper // guard, or a wrapper around it

	// needsHandshake is set once anonymousHead is known to be of no use here.
	needsHandshake atomic.Bool

	mu                sync.Mutex
	credentials       *authn.AuthConfig // nil until the first look-up
	dockerCredentials authn.AuthConfig  // what Docker's config gave last
	lookupErr         error             // why the last look-up failed, to report if the registry refuses us
}

func newHost(registry name.Registry, options Options) *host {
	hostname := registry.RegistryStr()
	isOwn := hostname == options.Host
	insecure := isOwn && options.Insecure

	h := &host{
		registry: registry,
		api:      inferAPI(hostname),
		guard:    newGuard(insecure, options.Timeout),
	}
	h.ecr.host = h
	h.ghcr.host = h
	if isOwn && options.API != "" {
		h.api = options.API
	}
	if insecure || isLoopback(hostname) {
		h.registry, _ = name.NewRegistry(hostname, name.Insecure) // The name has been parsed before.
	}

	h.sessionTransport = h.guard
	isTier := slices.ContainsFunc(options.Others, func(other string) bool {
		return strings.HasPrefix(other+"/", hostname+"/")
	})
	if isOwn || isTier {
		h.sessionTransport = &privateRealm{inner: h.guard}
	}

	// ECR, GHCR and Docker Hub always want a token. An insecure registry's scheme is unknown until the handshake.
	alwaysWantsToken := h.api != Distribution || hostname == name.DefaultRegistry
	h.needsHandshake.Store(alwaysWantsToken || insecure)
	return h
}

func inferAPI(hostname string) API {
	switch {
	case hostname == "ghcr.io":
		return GHCR
	case ecrHostPattern().MatchString(hostname):
		return ECR
	default:
		return Distribution
	}
}

func isLoopback(hostPort string) bool {
	hostname := withoutPort(hostPort)
	return hostname == "localhost" || net.ParseIP(hostname).IsLoopback()
}

func withoutPort(hostPort string) string {
	address := url.URL{Host: hostPort}
	return address.Hostname()
}

// Route is how the user's own registry is reached, for a builder that is to push there itself.
type Route struct {
	Loopback          bool
	Insecure          bool // as in Options
	DockerCredentials bool // the docker command has the credentials that we use, or we use none
}

// Route describes how the user's own registry is reached.
func (c *Client) Route(ctx context.Context) Route {
	h, err := c.ownHost()
	if err != nil {
		return Route{}
	}
	return Route{
		Loopback:          isLoopback(c.options.Host),
		Insecure:          c.options.Insecure,
		DockerCredentials: h.usesDockerCredentials(ctx),
	}
}
