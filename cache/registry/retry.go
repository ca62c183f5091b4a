package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/proc"
)

const (
	attempts = 5
	// longestWait is the most that a Retry-After is honoured for. Past it, failing is kinder than idling.
	longestWait = 2 * time.Minute
	// Parallelism is how many small requests may be under way to one registry.
	Parallelism = 64
)

// transient marks a refusal that a new attempt may not meet.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// retry runs an operation on a repository until it succeeds, fails for good, or has used its attempts.
// What fails is of kind fault.ErrRegistry, or else is cache.ErrNotFound or no fault of the registry's.
func (c *Client) retry(ctx context.Context, repo, doing string, operation func() error) error {
	_, h, err := c.repository(repo)
	if err != nil {
		return err
	}
	backoff, renewed := c.options.Timeout/100, false
	for attempt := 1; ; attempt++ {
		err := operation()
		_, local := errors.AsType[*fs.PathError](err)
		switch {
		case ctx.Err() != nil && err != nil:
			return context.Cause(ctx)
		case err == nil || local || errors.Is(err, cache.ErrNotFound):
			return err
		case IsDenied(err) && !renewed:
			h.renew(ctx)
			renewed = true
			c.sessions.Clear() // Their tokens may have expired, even those given to no one in particular.
			continue
		case errors.Is(err, errStalled):
			attempt += 2 // A stall has cost a whole time limit already, so it gets one more try.
		}
		busy, _ := errors.AsType[busyError](err)
		if busy.after > longestWait {
			return fault.Registry("%s: %w, and the registry asks to wait for %s", doing, err, busy.after.Round(time.Second))
		}
		if attempt >= attempts || isFinal(err) {
			return fault.Registry("%s: %w%s", doing, err, advice(h, err))
		}
		wait := max(busy.after, backoff+rand.N(backoff+1))
		c.options.Log.Debugf("%s: %v; trying again in %s", doing, err, wait.Round(time.Millisecond))
		if err := proc.Sleep(ctx, wait); err != nil {
			return err
		}
		backoff *= 2
	}
}

func status(err error) int {
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return refused.StatusCode
	}
	return 0
}

func hasCode(err error, code transport.ErrorCode) bool {
	refused, ok := errors.AsType[*transport.Error](err)
	return ok && slices.ContainsFunc(refused.Errors, func(d transport.Diagnostic) bool { return d.Code == code })
}

// IsDenied reports whether the registry refused for want of rights.
func IsDenied(err error) bool {
	return status(err) == http.StatusUnauthorized || status(err) == http.StatusForbidden
}

// IsUnsupported reports whether the registry refused a manifest for its media type.
func IsUnsupported(err error) bool { return status(err) == http.StatusUnsupportedMediaType }

func isFinal(err error) bool {
	if _, ok := errors.AsType[transient](err); ok {
		return false
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	return status(err) != 0 || badCertificate || isDNS && dns.IsNotFound || errors.Is(err, errPlainHTTP)
}

func advice(h *host, err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "\nname its certificate authority in SSL_CERT_FILE, or pass --insecure-registry"
	}
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable || strings.Contains(err.Error(), "dial tcp") {
		return "\nthe registry cannot be reached: check its name and the network, or pass --offline to do without it"
	}
	if !IsDenied(err) {
		return ""
	}
	text := fmt.Sprintf("\neither the credentials are missing or wrong (`docker login %s`), "+
		"or the repository does not exist, which some registries answer in the same way", h.registry.RegistryStr())
	if problem := h.credentialProblem(); problem != nil {
		text += fmt.Sprintf("\nlooking for credentials failed: %v", problem)
	}
	return text
}
