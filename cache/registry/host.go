package registry

import (
	"cmp"
	"context"
	"regexp"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// API is what a registry offers beside the distribution API, for deleting and for signing in.
type API string

// The APIs.
const (
	Distribution API = "distribution"
	ECR          API = "ecr"
	GHCR         API = "ghcr"
)

// ecrHost captures an ECR registry's account and region.
var ecrHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)
})

// host is one registry. It is the authenticator of all its sessions, so that new credentials reach them all.
type host struct {
	registry  name.Registry
	api       API
	transport *guard
	ecr       ecrAPI
	ghcr      ghcrAPI

	mu          sync.Mutex
	credentials *authn.AuthConfig
	problem     error // why there are none, to tell when the registry wants some
}

func newHost(registry name.Registry, options Options) *host {
	h := &host{registry: registry, api: Distribution}
	if registry.RegistryStr() == "ghcr.io" {
		h.api = GHCR
	} else if ecrHost().MatchString(registry.RegistryStr()) {
		h.api = ECR
	}
	own := registry.RegistryStr() == options.Host
	if own {
		h.api = cmp.Or(options.API, h.api)
	}
	insecure := own && options.Insecure
	if insecure || isLoopback(registry.RegistryStr()) {
		h.registry, _ = name.NewRegistry(registry.RegistryStr(), name.Insecure) // It has parsed once already.
	}
	h.transport = newGuard(insecure, options.Timeout)
	h.ecr.host, h.ghcr.host = h, h
	return h
}

// Authorization implements authn.Authenticator.
func (h *host) Authorization() (*authn.AuthConfig, error) {
	return h.AuthorizationContext(context.Background())
}

// AuthorizationContext looks in Docker's config and its helpers, and for ECR then asks AWS.
func (h *host) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.credentials != nil {
		return h.credentials, nil
	}
	h.credentials = &authn.AuthConfig{}
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, h.registry)
	if h.problem = err; err == nil && found != authn.Anonymous {
		if credentials, err := authn.Authorization(ctx, found); err == nil {
			h.credentials = credentials
		}
	} else {
		h.askAWS(ctx)
	}
	return h.credentials, nil
}

// renew replaces credentials that were refused, and reports whether it could. ECR's last twelve hours.
func (h *host) renew(ctx context.Context) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.askAWS(ctx)
}

func (h *host) askAWS(ctx context.Context) bool {
	if h.api != ECR {
		return false
	}
	credentials, err := h.ecr.login(ctx)
	if h.problem = err; err == nil {
		h.credentials = credentials
	}
	return err == nil
}

func (h *host) credentialProblem() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problem
}
