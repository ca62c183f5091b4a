package registry

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// ErrIncomplete means that the registry has an image's manifest, but not all that it refers to.
var ErrIncomplete = errors.New("the image is incomplete")

// errTokenRefused matches a tokenError.
var errTokenRefused = errors.New("no token")

// tokenError marks a refusal during the handshake, as opposed to one of the request itself.
type tokenError struct{ error }

func (e tokenError) Unwrap() []error { return []error{e.error, errTokenRefused} }

// transientError marks a refusal that is worth another attempt, whatever its status code.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// responseError returns the error for a response with an unwanted status code.
func responseError(resp *http.Response) error {
	err := transport.CheckError(resp)
	redirected := resp.Request.Response != nil
	switch {
	case redirected:
		// The signed URL may have expired. Even a 404 from there is no miss.
		return transientError{err}
	case resp.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w (%w)", cache.ErrNotFound, err)
	default:
		return err
	}
}

// status returns the status code with which the registry refused, or 0 for any other error.
func status(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// hasCode reports whether the registry refused with this error code of the distribution API.
func hasCode(err error, code transport.ErrorCode) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return false
	}
	return slices.ContainsFunc(refusal.Errors, func(d transport.Diagnostic) bool { return d.Code == code })
}

// IsDenied reports whether the registry refused for lack of permission.
func IsDenied(err error) bool {
	code := status(err)
	return code == http.StatusUnauthorized || code == http.StatusForbidden
}

// IsUnsupported reports whether the registry refused a manifest for its media type.
func IsUnsupported(err error) bool {
	return status(err) == http.StatusUnsupportedMediaType
}

// mustExist turns "not found" for a part of an image into ErrIncomplete, so that it is not taken for a miss.
func mustExist(repo string, digest v1.Hash, err error) error {
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Registry("%w: %s lacks %s; `imgkey verify --remote --repair` drops it",
			ErrIncomplete, repo, digest)
	}
	return err
}

// withoutNotFound returns an error with the same text that is not taken for a miss.
func withoutNotFound(err error) error {
	if errors.Is(err, cache.ErrNotFound) {
		return errors.New(err.Error())
	}
	return err
}
