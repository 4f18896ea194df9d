package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	maxBackoff    = 30 * time.Second
	maxRetryAfter = time.Minute
	maxReply      = 64 << 20
	maxErrorReply = 64 << 10
	maxPooled     = 4 << 20
)

// A Call is one request, which can be sent again.
type Call struct {
	Route  string // with its query
	Post   bool   // even without a Body
	Body   []byte // JSON
	Lookup bool   // the route does no model work, so an attempt has a short deadline
	Hint   string // what to do if the route is missing

	// Read checks a 2xx reply, and must not keep the bytes. If its error is
	// [fault.Transient], the call is sent again.
	Read func([]byte) error
	// Release is called if the first attempt passes. After a failed attempt,
	// net/http may go on reading Body.
	Release func()
}

// Do sends c until it succeeds, fails for good or runs out of attempts. Its error is an [*Error].
func (s *Server) Do(ctx context.Context, c Call) error {
	attempts := 0
	err := s.retry(ctx, c.Route, func() *Error {
		return s.authorized(func(authorization string) *Error {
			attempts++
			return s.exchange(ctx, c, authorization)
		})
	})
	if err == nil && attempts == 1 && c.Release != nil {
		c.Release()
	}
	return err
}

// Retry is [Server.Do] for several calls that pass or fail together. Under the
// context that attempt is given, each call is sent once.
func (s *Server) Retry(ctx context.Context, route string, attempt func(context.Context) error) error {
	once := Limit(ctx, Options{Attempts: 1})
	return s.retry(ctx, route, func() *Error { return asError(attempt(once)) })
}

// Post sends request as JSON to a route, under the server's deadlines and
// retries, and decodes the answer into reply. A reply that fails check counts
// as a failed attempt. hint says what to do if the route is missing.
func Post[T any](ctx context.Context, s *Server, route, hint string, request any, reply *T, check func() error) error {
	body, err := json.Marshal(request)
	if err != nil {
		return fault.Errorf(fault.Isolated, "the request cannot be written as JSON: %v", err)
	}
	return s.Do(ctx, Call{Route: route, Body: body, Hint: hint, Read: Into(reply, check)})
}

// Into returns a [Call.Read] that decodes a reply into a cleared *v, and then runs the checks.
func Into[T any](v *T, checks ...func() error) func([]byte) error {
	return func(reply []byte) error {
		*v = *new(T)
		if err := json.Unmarshal(reply, v); err != nil {
			return Unreadable(err)
		}
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	}
}

// Unreadable is the error of a reply that a JSON decoder refused with err.
func Unreadable(err error) error {
	return fault.Errorf(fault.Transient, "the reply is cut short or is not the JSON expected: %v", err)
}

// Object encodes fields with plain names and encodable values, for a [Call.Body]. It
// first deletes those that the request must go without.
func Object(fields map[string]any, without ...string) []byte {
	for _, field := range without {
		delete(fields, field)
	}
	// Marshal would allocate twice for each field of a map, and most are numbers.
	names := slices.AppendSeq(make([]string, 0, len(fields)), maps.Keys(fields))
	slices.Sort(names)
	body := append(make([]byte, 0, 512), '{')
	for i, name := range names {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(strconv.AppendQuote(body, name), ':')
		switch v := fields[name].(type) {
		case float64:
			body = strconv.AppendFloat(body, v, 'f', -1, 64)
		case bool:
			body = strconv.AppendBool(body, v)
		default:
			value, _ := json.Marshal(v)
			body = append(body, value...)
		}
	}
	return append(body, '}')
}

// Fetch is [Server.Do] with decode as c's Read, and returns what that gave.
func Fetch[T any](ctx context.Context, s *Server, c Call, decode func(reply []byte) (T, error)) (result T, err error) {
	c.Read = func(reply []byte) (err error) {
		result, err = decode(reply)
		return err
	}
	err = s.Do(ctx, c)
	return result, err
}

func (s *Server) retry(ctx context.Context, route string, attempt func() *Error) error {
	limits, began := s.limitsUnder(ctx), time.Now()
	waits := backoff.ExponentialBackOff{
		InitialInterval: limits.Backoff, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: max(maxBackoff, limits.Backoff),
	}
	for attempts, failures := 1, 0; ; attempts++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if err.throttled && time.Since(began) < limits.Patience {
			s.throttled.Do(func() {
				slog.Warn(fmt.Sprintf("%s limits the rate of requests, so they wait their turn: %s", s, err.cause))
			})
		} else {
			failures++
		}
		if err.Kind == fault.Transient && failures < limits.Attempts && ctx.Err() == nil {
			// The jitter is added to a Retry-After, so that the requests that a
			// server turned away together do not come back together.
			select {
			case <-time.After(err.retryAfter + waits.NextBackOff()):
				continue
			case <-ctx.Done():
			}
		}
		if cause := context.Cause(ctx); cause != nil {
			err = &Error{cause: cause.Error(), wrapped: errors.Join(cause, ctx.Err())}
		}
		err.Attempts = attempts
		return s.At(route, err)
	}
}

func (s *Server) exchange(ctx context.Context, c Call, authorization string) *Error {
	timeout := s.limitsUnder(ctx).Timeout
	if c.Lookup {
		timeout = min(timeout, lookupTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	method := http.MethodGet
	if c.Post || c.Body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, s.address(c.Route), bytes.NewReader(c.Body))
	if err != nil {
		return failure(fault.Fatal, "the URL is malformed")
	}
	if c.Body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := s.http.Do(request)
	if err != nil {
		return transportError(ctx, err, timeout)
	}
	defer response.Body.Close()

	reply := replyBuffers.Get()
	defer replyBuffers.Put(reply)
	if response.StatusCode/100 != 2 {
		_, _ = reply.ReadFrom(io.LimitReader(response.Body, maxErrorReply)) // the status says enough
		return s.statusError(response, reply.Bytes(), c.Hint)
	}
	if response.ContentLength <= s.maxReply {
		reply.Grow(int(min(max(response.ContentLength, 0), maxPooled)) + bytes.MinRead)
		if _, err := reply.ReadFrom(io.LimitReader(response.Body, s.maxReply+1)); err != nil {
			return transportError(ctx, err, timeout)
		}
	}
	if max(response.ContentLength, int64(reply.Len())) > s.maxReply {
		return failure(fault.Transient, "the reply is larger than %d MB", s.maxReply>>20)
	}
	if c.Read == nil {
		return nil
	}
	return asError(c.Read(reply.Bytes()))
}

// transportError wraps nothing: net/http's errors quote the URL with its query,
// and an attempt's time-out must not pass for the end of the caller's context.
func transportError(ctx context.Context, err error, timeout time.Duration) *Error {
	if ctx.Err() != nil {
		return failure(fault.Transient, "no reply within %v", timeout)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure(fault.Fatal, "%v; name its authority's certificate in SSL_CERT_FILE", err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return failure(fault.Fatal, "the server does not speak TLS; use http://")
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return failure(fault.Transient, "the connection closed before the reply was whole")
	}
	return failure(fault.Transient, "%v", err)
}

// A BufferPool holds buffers of one use. A request keeps its buffer for as long
// as it is in flight, and must not be given one that grew for a large reply.
type BufferPool struct{ pool sync.Pool }

var replyBuffers, vectorBuffers BufferPool

// Get returns an empty buffer.
func (p *BufferPool) Get() *bytes.Buffer {
	if b, ok := p.pool.Get().(*bytes.Buffer); ok {
		return b
	}
	return new(bytes.Buffer)
}

// Put takes a buffer that nothing refers to any more.
func (p *BufferPool) Put(b *bytes.Buffer) {
	if b.Cap() <= maxPooled {
		b.Reset()
		p.pool.Put(b)
	}
}
