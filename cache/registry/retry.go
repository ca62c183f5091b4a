package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/proc"
)

const (
	maxAttempts = 5
	// attemptsPerStall is what a stall counts as. It has taken a whole timeout, so it gets only one more try.
	attemptsPerStall = 3
	// maxRetryAfter is the longest Retry-After that is honoured. Beyond it, a job is better off failing.
	maxRetryAfter = 2 * time.Minute
)

// retry runs an operation on a repository until it succeeds, fails for good, or has used up its attempts.
// Its error is of kind fault.ErrRegistry and starts with doing, unless it is a miss or not the registry's fault.
func (c *Client) retry(ctx context.Context, repo, doing string, operation func() error) error {
	_, h, err := c.repository(repo)
	if err != nil {
		return err
	}

	backoff := c.options.Timeout / 100
	attempts := 0
	renewed := false
	for {
		err := operation()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, cache.ErrNotFound) || isFileError(err) {
			return err
		}

		if IsDenied(err) && !renewed {
			h.renewCredentials(ctx)
			c.sessions.Clear() // Their tokens may have expired, even the anonymous ones.
			renewed = true
			attempts++
			continue
		}
		if errors.Is(err, errStalled) {
			attempts += attemptsPerStall
		} else {
			attempts++
		}

		busy, _ := errors.AsType[busyError](err)
		if busy.retryAfter > maxRetryAfter {
			return fault.Registry("%s: %w, and the registry asks to wait for %s",
				doing, err, busy.retryAfter.Round(time.Second))
		}
		if attempts >= maxAttempts || isPermanent(err) {
			return fault.Registry("%s: %w%s", doing, err, advice(h, err))
		}

		wait := max(busy.retryAfter, backoff+rand.N(backoff+1))
		c.options.Log.Debugf("%s: %v; trying again in %s", doing, err, wait.Round(time.Millisecond))
		if err := proc.Sleep(ctx, wait); err != nil {
			return err
		}
		backoff *= 2
	}
}

// retryExchange is exchange with retries.
func (c *Client) retryExchange(ctx context.Context, doing string, r request) (reply, error) {
	var result reply
	err := c.retry(ctx, r.repo, doing, func() error {
		var err error
		result, err = c.exchange(ctx, r)
		return err
	})
	return result, err
}

// retryWrite is retry for an operation to which "not found" is a failure like any other, and not a miss.
func (c *Client) retryWrite(ctx context.Context, repo, doing string, operation func() error) error {
	err := c.retry(ctx, repo, doing, operation)
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Registry("%s: %w", doing, withoutNotFound(err))
	}
	return err
}

// isFileError reports whether an error comes from this machine's files, as when the disk is full.
func isFileError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func isBadCertificate(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[*net.OpError](err)
	return ok || strings.Contains(err.Error(), "dial tcp") // The handshake may keep only an error's text.
}

// isPermanent reports whether another attempt would fail in the same way.
func isPermanent(err error) bool {
	if _, ok := errors.AsType[transientError](err); ok {
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return true
	}
	return status(err) != 0 || isBadCertificate(err) || errors.Is(err, errPlainHTTP)
}

// advice returns lines to append to an error's text that say what the user can do, or "".
func advice(h *host, err error) string {
	switch {
	case isBadCertificate(err):
		return "\nname its certificate authority in SSL_CERT_FILE, or pass --insecure-registry"
	case isUnreachable(err):
		return "\nthe registry cannot be reached: check its name and the network, or pass --offline to do without it"
	case IsDenied(err):
		text := fmt.Sprintf("\neither the credentials are missing or wrong (`docker login %s`), "+
			"or the repository does not exist, which some registries answer in the same way", h.registry.RegistryStr())
		if err := h.credentialsError(); err != nil {
			text += fmt.Sprintf("\nlooking for credentials failed: %v", err)
		}
		return text
	default:
		return ""
	}
}
