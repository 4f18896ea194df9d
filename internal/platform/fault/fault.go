// Package fault is the one vocabulary of failure. A [Kind] says what the
// program can do about an error, and [Input] marks one that the user must
// correct. It knows nothing of servers, tasks or files.
package fault

import (
	"errors"
	"fmt"
)

// A Kind says what a caller can do about an error. It is decided from status
// codes and typed fields, never from the wording of a message.
type Kind int

const (
	// Transient means that the same work may succeed later or elsewhere.
	Transient Kind = iota
	// Isolated means that this request or task is given up, and others may succeed.
	Isolated
	// Fatal means that nothing will succeed until a server or a setting changes, so the run ends.
	Fatal
)

func (k Kind) String() string { return [...]string{"transient", "isolated", "fatal"}[k] }

// An Error knows its kind.
type Error interface {
	error
	FaultKind() Kind
}

type kindError struct {
	error
	kind Kind
}

func (e *kindError) Unwrap() error   { return e.error }
func (e *kindError) FaultKind() Kind { return e.kind }

// Errorf is [fmt.Errorf] for an error of that kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &kindError{fmt.Errorf(format, args...), kind}
}

// ErrTooLong is wrapped by the error of a task that does not fit the model's context.
var ErrTooLong = Errorf(Isolated, "the input does not fit the context")

// KindOf returns the kind of the outermost [Error] in err's chain, or
// Transient if there is none.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[Error](err); ok {
		return e.FaultKind()
	}
	return Transient
}

// IsTransient reports whether err is a failure that may pass.
func IsTransient(err error) bool { return err != nil && KindOf(err) == Transient }

// IsIsolated reports whether err concerns only one request or task.
func IsIsolated(err error) bool { return KindOf(err) == Isolated }

// IsFatal reports whether err ends the run.
func IsFatal(err error) bool { return KindOf(err) == Fatal }

// Isolate is for work that will not be tried again: it makes a Transient error
// Isolated. Any other error, and nil, stay as they are.
func Isolate(err error) error {
	if err == nil || KindOf(err) != Transient {
		return err
	}
	return &kindError{err, Isolated}
}

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Input marks err as caused by the user's flags, settings or files, for which
// a command exits with status 2. It keeps the message and the kind, and nil stays nil.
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
