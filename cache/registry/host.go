package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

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

var errHelperStalled = errors.New("the credential helper gave no answer")

// host is one registry. It is the authenticator of all its sessions, so that new credentials reach them all.
type host struct {
	registry    name.Registry
	api         API
	transport   *guard
	forSessions http.RoundTripper
	ecr         ecrAPI
	ghcr        ghcrAPI

	shakesHands atomic.Bool // before every request, and not only when it must

	mu          sync.Mutex
	credentials *authn.AuthConfig
	fromDocker  authn.AuthConfig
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
	h.shakesHands.Store(insecure || h.api != Distribution || registry.RegistryStr() == name.DefaultRegistry)
	h.transport = newGuard(insecure, options.Timeout)
	if h.forSessions = h.transport; own || strings.Contains(","+options.Others, ","+registry.RegistryStr()+"/") {
		h.forSessions = &privateRealm{inner: h.transport}
	}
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
	if h.credentials == nil {
		if h.credentials = new(authn.AuthConfig); !h.askDocker(ctx) {
			h.askAWS(ctx)
		}
	}
	return h.credentials, nil
}

// renew looks again for credentials that were refused. ECR's last
// twelve hours, and a helper's often one, which is less than a long build.
func (h *host) renew(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.askDocker(ctx) {
		h.askAWS(ctx)
	}
}

// helperPatience multiplies the time limit for a credential helper, which may be asking a person for a password.
const helperPatience = 6

// askDocker reports whether Docker has credentials other than those that it gave before.
func (h *host) askDocker(ctx context.Context) bool {
	if errors.Is(h.problem, errHelperStalled) {
		return false
	}
	ctx, cancel := context.WithTimeoutCause(ctx, helperPatience*h.transport.timeout, errHelperStalled)
	defer cancel()
	found, failed := make(chan *authn.AuthConfig, 1), make(chan error, 1)
	go func() { // The keychain does not heed its context.
		if credentials, err := fromKeychain(ctx, h.registry); err != nil {
			failed <- err
		} else {
			found <- credentials
		}
	}()
	select {
	case credentials := <-found:
		if h.problem = nil; *credentials != h.fromDocker {
			h.credentials, h.fromDocker = credentials, *credentials
			return true
		}
	case h.problem = <-failed:
	case <-ctx.Done():
		h.problem = context.Cause(ctx)
	}
	return false
}

func fromKeychain(ctx context.Context, registry name.Registry) (*authn.AuthConfig, error) {
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return nil, err
	}
	return authn.Authorization(ctx, found)
}

func (h *host) askAWS(ctx context.Context) {
	if h.api != ECR {
		return
	}
	credentials, err := h.ecr.login(ctx)
	if h.problem = err; err == nil {
		h.credentials = credentials
	}
}

func (h *host) credentialProblem() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problem
}

// Route is how the user's own registry is reached, for a program that is to push there in our place.
type Route struct {
	Loopback          bool
	Insecure          bool // as the options say
	DockerCredentials bool // the docker command has those that we use, or we use none
}

// Route describes the way to the user's own registry.
func (c *Client) Route(ctx context.Context) Route {
	_, h, err := c.repository(c.options.Host + "/any")
	if err != nil {
		return Route{}
	}
	credentials, _ := h.AuthorizationContext(ctx) // It goes without, rather than fail.
	h.mu.Lock()
	defer h.mu.Unlock()
	return Route{Loopback: isLoopback(c.options.Host), Insecure: c.options.Insecure, DockerCredentials: *credentials == h.fromDocker}
}
