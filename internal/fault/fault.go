// Package fault sorts errors into the kinds that callers tell apart. It adds nothing to their text.
package fault

import (
	"errors"
	"fmt"
	"regexp"
)

// The kinds, for errors.Is.
var (
	ErrInvalid  = errors.New("the flags, the config or the Dockerfile are wrong")
	ErrMiss     = errors.New("the image does not exist, and building it is not allowed")
	ErrRegistry = errors.New("the registry could not answer, or refused")
)

type kindError struct{ kind, cause error }

func (e kindError) Error() string   { return e.cause.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.cause} }

// Invalid formats an error of kind ErrInvalid.
func Invalid(format string, args ...any) error {
	return kindError{ErrInvalid, fmt.Errorf(format, args...)}
}

// Miss formats an error of kind ErrMiss.
func Miss(format string, args ...any) error {
	return kindError{ErrMiss, fmt.Errorf(format, args...)}
}

// Registry formats an error of kind ErrRegistry.
func Registry(format string, args ...any) error {
	return kindError{ErrRegistry, fmt.Errorf(format, args...)}
}

var userInfo = regexp.MustCompile(`(://)[^/\s]*@`)

// Redact removes the credentials from every URL in text.
func Redact(text string) string { return userInfo.ReplaceAllString(text, "$1") }
