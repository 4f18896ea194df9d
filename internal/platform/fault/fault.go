// Package fault tells errors that the user must mend (bad usage or input, exit
// status 2) from failures at run time (exit status 1).
package fault

import (
	"errors"
	"fmt"
)

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Input marks err as caused by the user's flags, settings or files. It keeps
// the message, and nil stays nil.
func Input(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

// Inputf is [Input] of a formatted error.
func Inputf(format string, args ...any) error { return Input(fmt.Errorf(format, args...)) }

// IsInput reports whether err, or any error that it wraps, was marked by [Input].
func IsInput(err error) bool {
	_, ok := errors.AsType[inputError](err)
	return ok
}
