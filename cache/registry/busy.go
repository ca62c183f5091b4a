package registry

import (
	"net/http"
	"strconv"
	"time"
)

// busyError is a response that says to try again later.
type busyError struct {
	code       int
	status     string
	retryAfter time.Duration // 0 if the response does not say when
}

func newBusyError(resp *http.Response) busyError {
	return busyError{code: resp.StatusCode, status: resp.Status, retryAfter: retryAfter(resp.Header)}
}

func (e busyError) Error() string {
	return e.status
}

func isBusy(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusRequestTimeout:
		return true
	case http.StatusForbidden: // GitHub sends this for its rate limits.
		return resp.Header.Get("Retry-After") != "" || rateLimitUsedUp(resp.Header)
	case http.StatusNotImplemented:
		return false
	default:
		return resp.StatusCode >= http.StatusInternalServerError
	}
}

func rateLimitUsedUp(header http.Header) bool {
	return header.Get("X-Ratelimit-Remaining") == "0"
}

// retryAfter returns how long a response asks us to wait, or 0.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.Atoi(value); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	if !rateLimitUsedUp(header) {
		return 0
	}
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil {
		return time.Until(time.Unix(reset, 0))
	}
	return 0
}
