// Package fault gives errors an exit code and a next action.
package fault

import (
	"errors"
	"fmt"
)

// Error is a failure that says how the process exits and what the operator should do.
type Error struct {
	code   Code
	cause  error
	remedy string
}

// New formats a one-line cause, as fmt.Errorf does.
func New(code Code, format string, args ...any) *Error {
	return &Error{code: code, cause: fmt.Errorf(format, args...)}
}

// Fix returns the error with its next action.
func (e *Error) Fix(format string, args ...any) *Error {
	return &Error{code: e.code, cause: e.cause, remedy: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.cause.Error() }

func (e *Error) Unwrap() error { return e.cause }

// ExitCode is the status that the process exits with.
func (e *Error) ExitCode() Code { return e.code }

// Remedy is the next action, if one is known.
func (e *Error) Remedy() string {
	if e.remedy == "" {
		return RemedyOf(e.cause)
	}
	return e.remedy
}

// Default gives err the code, unless it has one. It returns nil for nil.
func Default(code Code, err error) error {
	if CodeOf(err) != Unclassified {
		return err
	}
	return &Error{code: code, cause: err}
}

// CodeOf returns the code of the outermost error that has an ExitCode method.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	var coded interface{ ExitCode() Code }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return Unclassified
}

// RemedyOf returns the next action of the outermost error that has a Remedy method.
func RemedyOf(err error) string {
	var advised interface{ Remedy() string }
	if errors.As(err, &advised) {
		return advised.Remedy()
	}
	return ""
}
