package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/memroll/memroll/internal/platform/fault"
)

// ErrNoRoute is wrapped by the error of a call whose route the server lacks.
var ErrNoRoute = errors.New("the server has no such route")

// An Error is a failed call. Its message is one line and holds no secret.
type Error struct {
	Kind     fault.Kind
	Status   int // of the last reply; 0 if there was none or it failed a check
	Attempts int

	where, cause string
	wrapped      error
	throttled    bool // a rate limit, which waiting cures
	retryAfter   time.Duration
}

func (e *Error) Error() string {
	switch {
	case e.where == "":
		return e.cause
	case e.Attempts > 1:
		return fmt.Sprintf("%s: %s (after %d attempts)", e.where, e.cause, e.Attempts)
	}
	return e.where + ": " + e.cause
}

func (e *Error) Unwrap() error { return e.wrapped }

// FaultKind makes e a [fault.Error].
func (e *Error) FaultKind() fault.Kind { return e.Kind }

func failure(kind fault.Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, cause: fmt.Sprintf(format, args...)}
}

// asError keeps err's kind and what it wraps.
func asError(err error) *Error {
	if e, ok := err.(*Error); ok || err == nil { //nolint:errorlint // a wrapper has a message of its own
		return e
	}
	return &Error{Kind: fault.KindOf(err), cause: err.Error(), wrapped: err}
}

// At returns err as the [*Error] of a route: it names the place, and is safe to print.
func (s *Server) At(route string, err error) error {
	e := asError(err)
	rest, _, _ := strings.Cut(strings.TrimPrefix(s.address(route), s.root), "?")
	e.where, e.cause = s.public+rest, s.printable(e.cause, 800)
	return e
}

// Refused reports whether the server itself turned a request down.
func Refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == fault.Isolated && e.Status >= http.StatusBadRequest
}

// printable makes a server's text one short line with no secret, and nothing
// that a terminal would act on.
func (s *Server) printable(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		if !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, text)
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// statusError explains a reply whose status is not 2xx.
func (s *Server) statusError(r *http.Response, body []byte, routeHint string) *Error {
	message, param, code := decodeError(body)
	err := &Error{Kind: fault.Fatal, Status: r.StatusCode}
	var hint string
	switch status := r.StatusCode; {
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		err.Kind = fault.Isolated
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		hint = s.keyHint
	case status == http.StatusNotFound && (param == "model" || code == "model_not_found"):
		hint = "check the model's name"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusNotImplemented:
		err.wrapped = ErrNoRoute
		hint = cmp.Or(routeHint, "check the URL")
	case status < http.StatusBadRequest:
		hint = "redirects are not followed, so give the final URL"
	case code == "insufficient_quota": // a 429 that waiting does not cure
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooEarly:
		err.Kind = fault.Transient
		err.throttled = status == http.StatusTooManyRequests
		err.retryAfter = retryAfter(r.Header.Get("Retry-After"))
	}
	err.cause = strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.StatusCode, http.StatusText(r.StatusCode)))
	message = s.printable(message, 400)
	if message != "" && message != http.StatusText(r.StatusCode) {
		err.cause += ": " + strings.TrimSuffix(message, ".")
	}
	if hint != "" {
		err.cause += "; " + hint
	}
	return err
}

// decodeError reads the shapes that errors come in: OpenAI's object, the same
// object flat, "error" as a string, FastAPI's "detail", or text.
func decodeError(body []byte) (message, param, code string) {
	var fields map[string]any
	if json.Unmarshal(body, &fields) != nil {
		return string(body), "", ""
	}
	if inner, ok := fields["error"].(map[string]any); ok {
		fields = inner
	}
	text := func(key string) string { s, _ := fields[key].(string); return s }
	message = cmp.Or(text("message"), text("error"), text("detail"))
	if message == "" {
		// Encoded anew, so that escapes cannot disguise a secret.
		plain, _ := json.Marshal(fields)
		message = string(plain)
	}
	return message, text("param"), text("code")
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(when), 0), maxRetryAfter)
	}
	return 0
}
