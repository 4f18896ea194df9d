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
	"net/http"
	"net/url"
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

// A call is one request, which can be sent again.
type call struct {
	route  string // with its query
	post   bool
	body   []byte
	lookup bool   // the route does no model work
	hint   string // what to do if the route is missing

	// read checks a 2xx reply, and must not keep the bytes.
	read func([]byte) *Error
}

// do sends c until it succeeds, fails for good or runs out of attempts.
func (s *Server) do(ctx context.Context, c call) error {
	return s.retry(ctx, c.route, func() *Error { return s.attempt(ctx, c) })
}

// Post sends request as JSON to a route, under the server's deadlines and
// retries, and decodes the answer into reply. A reply that fails check counts
// as a failed attempt. hint says what to do if the route is missing.
func Post[T any](ctx context.Context, s *Server, route, hint string, request any, reply *T, check func() error) error {
	body, err := json.Marshal(request)
	if err != nil {
		return failure(fault.Isolated, "the request cannot be written as JSON: %v", err)
	}
	return s.do(ctx, call{route: route, post: true, body: body, hint: hint, read: func(answer []byte) *Error {
		if err := into(reply)(answer); err != nil {
			return err
		}
		if err := check(); err != nil {
			return failure(fault.KindOf(err), "%v", err)
		}
		return nil
	}})
}

// retry returns nil, an [*Error], or the cause of ctx's end.
func (s *Server) retry(ctx context.Context, route string, attempt func() *Error) error {
	waits := &waits{ExponentialBackOff: backoff.ExponentialBackOff{
		InitialInterval:     s.limits.Backoff,
		RandomizationFactor: 0.5,
		Multiplier:          2,
		MaxInterval:         max(maxBackoff, s.limits.Backoff),
	}}
	var last *Error
	attempts, failures, began := 0, 0, time.Now()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		attempts++
		if last = attempt(); last == nil {
			return struct{}{}, nil
		}
		if last.throttled && time.Since(began) < s.limits.Patience {
			s.throttled.Do(func() {
				slog.Warn(fmt.Sprintf("%s limits the rate of requests, so they wait their turn: %s", s, last.cause))
			})
		} else {
			failures++
		}
		if last.Kind != fault.Transient || failures >= s.limits.Attempts {
			return struct{}{}, backoff.Permanent(last)
		}
		waits.asked = last.retryAfter
		return struct{}{}, last
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		cause := context.Cause(ctx)
		last = &Error{cause: cause.Error(), wrapped: errors.Join(cause, ctx.Err())}
	}
	last.Attempts = attempts
	return s.at(route, last)
}

// waits adds a server's Retry-After to the jittered wait, so that the requests
// that it turned away together do not come back together.
type waits struct {
	backoff.ExponentialBackOff
	asked time.Duration
}

func (w *waits) NextBackOff() time.Duration { return w.asked + w.ExponentialBackOff.NextBackOff() }

func (s *Server) attempt(ctx context.Context, c call) *Error {
	return s.authorized(func(authorization string) *Error { return s.exchange(ctx, c, authorization) })
}

func (s *Server) exchange(ctx context.Context, c call, authorization string) *Error {
	timeout := s.limits.Timeout
	if c.lookup {
		timeout = min(timeout, lookupTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	method := http.MethodGet
	if c.post {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, s.address(c.route), bytes.NewReader(c.body))
	if err != nil {
		return failure(fault.Fatal, "the URL is malformed")
	}
	if c.body != nil {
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

	reply := replyBuffers.get()
	defer replyBuffers.put(reply)
	if response.StatusCode/100 != 2 {
		_, _ = reply.ReadFrom(io.LimitReader(response.Body, maxErrorReply)) // the status says enough
		return s.statusError(response, reply.Bytes(), c.hint)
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
	if c.read == nil {
		return nil
	}
	return c.read(reply.Bytes())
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

// into returns a reader that decodes a reply into a cleared *v.
func into[T any](v *T) func([]byte) *Error {
	return func(reply []byte) *Error {
		*v = *new(T)
		if err := json.Unmarshal(reply, v); err != nil {
			return unreadable(err)
		}
		return nil
	}
}

func unreadable(err error) *Error {
	return failure(fault.Transient, "the reply is cut short or is not the JSON expected: %v", err)
}

// object encodes fields that are known to be encodable.
func object(fields map[string]any) []byte {
	body, _ := json.Marshal(fields)
	return body
}

// A bufferPool holds buffers of one use. A request keeps its buffer for as long
// as it is in flight, and must not be given one that grew for a large reply.
type bufferPool struct{ pool sync.Pool }

var requestBuffers, replyBuffers, vectorBuffers bufferPool

func (p *bufferPool) get() *bytes.Buffer {
	if b, ok := p.pool.Get().(*bytes.Buffer); ok {
		return b
	}
	return new(bytes.Buffer)
}

func (p *bufferPool) put(b *bytes.Buffer) {
	if b.Cap() <= maxPooled {
		b.Reset()
		p.pool.Put(b)
	}
}
