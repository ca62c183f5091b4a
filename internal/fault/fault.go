// Package fault sorts errors into the kinds that callers tell apart. It adds nothing to their text.
package fault

import (
	"errors"
	"fmt"
)

// The kinds, for errors.Is.
var (
	ErrInvalid  = errors.New("the flags, the config or the Dockerfile are wrong")
	ErrMiss     = errors.New("the image does not exist, and building it is not allowed")
	ErrRegistry = errors.New("the registry could not answer, or refused")
)

// kindError has the text of its cause, and matches both its cause and its kind.
type kindError struct {
	kind  error
	cause error
}

func (e kindError) Error() string   { return e.cause.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.cause} }

// Invalid formats an error of kind ErrInvalid.
func Invalid(format string, args ...any) error {
	return kindError{kind: ErrInvalid, cause: fmt.Errorf(format, args...)}
}

// Miss formats an error of kind ErrMiss.
func Miss(format string, args ...any) error {
	return kindError{kind: ErrMiss, cause: fmt.Errorf(format, args...)}
}

// Registry formats an error of kind ErrRegistry.
func Registry(format string, args ...any) error {
	return kindError{kind: ErrRegistry, cause: fmt.Errorf(format, args...)}
}
