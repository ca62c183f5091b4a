package registry

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// helperTimeoutFactor multiplies Options.Timeout for a credential helper, which may be asking for a password.
const helperTimeoutFactor = 6

var errHelperStalled = errors.New("the credential helper gave no answer")

// Authorization implements authn.Authenticator.
func (h *host) Authorization() (*authn.AuthConfig, error) {
	return h.AuthorizationContext(context.Background())
}

// AuthorizationContext implements authn.ContextAuthenticator.
func (h *host) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	return h.currentCredentials(ctx), nil
}

// currentCredentials returns the credentials, and looks them up on its first call.
// If that fails they are empty, since the registry may not need any.
func (h *host) currentCredentials(ctx context.Context) *authn.AuthConfig {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.credentials == nil {
		h.credentials = &authn.AuthConfig{}
		h.lookUpCredentials(ctx)
	}
	return h.credentials
}

// renewCredentials looks up the credentials again after a refusal.
// ECR's last twelve hours and a helper's often only one, which is less than a long build.
func (h *host) renewCredentials(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lookUpCredentials(ctx)
}

// credentialsError returns why the last look-up failed, or nil.
func (h *host) credentialsError() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lookupErr
}

func (h *host) usesDockerCredentials(ctx context.Context) bool {
	credentials := h.currentCredentials(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	return *credentials == h.dockerCredentials
}

// lookUpCredentials asks Docker's config and its helpers. For ECR it asks AWS if they have nothing new.
// The caller holds h.mu.
func (h *host) lookUpCredentials(ctx context.Context) {
	if h.updateFromDocker(ctx) || h.api != ECR {
		return
	}
	credentials, err := h.ecr.login(ctx)
	h.lookupErr = err
	if err == nil {
		h.credentials = credentials
	}
}

// updateFromDocker takes Docker's credentials if they differ from those that it gave before, and reports that.
func (h *host) updateFromDocker(ctx context.Context) bool {
	if errors.Is(h.lookupErr, errHelperStalled) {
		return false // Do not wait for it a second time.
	}
	ctx, cancel := context.WithTimeoutCause(ctx, helperTimeoutFactor*h.guard.timeout, errHelperStalled)
	defer cancel()

	credentials, err := awaitKeychain(ctx, h.registry)
	h.lookupErr = err
	if err != nil || *credentials == h.dockerCredentials {
		return false
	}
	h.credentials = credentials
	h.dockerCredentials = *credentials
	return true
}

// awaitKeychain is readKeychain until ctx ends. The keychain itself ignores its context.
func awaitKeychain(ctx context.Context, registry name.Registry) (*authn.AuthConfig, error) {
	type result struct {
		credentials *authn.AuthConfig
		err         error
	}
	done := make(chan result, 1)
	go func() {
		credentials, err := readKeychain(ctx, registry)
		done <- result{credentials: credentials, err: err}
	}()

	select {
	case r := <-done:
		return r.credentials, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func readKeychain(ctx context.Context, registry name.Registry) (*authn.AuthConfig, error) {
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return nil, err
	}
	return authn.Authorization(ctx, authenticator)
}
