package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/outage"
)

const (
	maxReply      = 8 << 20
	maxRetryAfter = time.Minute
)

// service is a paid HTTP service that takes and gives JSON.
type service struct {
	o                Options
	name, url        string
	key, keyVariable string
	header           http.Header
	http             *http.Client
	limiter          *rate.Limiter
	guard            *outage.Guard
	bill             *bill
	// A probe is a request that a working service answers with a reply that isWhole.
	probe   any
	isWhole func(reply []byte) bool
}

// failure is a request that got no usable reply. Its message holds no key.
type failure struct {
	error        // with its kind
	status   int // 0 if no reply came
	body     []byte
	timedOut bool
	tooLarge bool
	wait     time.Duration // that the service asked for
}

func (f *failure) Unwrap() error { return f.error }

// post makes one paid call, and waits out an outage. A [*failure] that is not
// Fatal thus comes from a service that is up.
func (s *service) post(ctx context.Context, request any) (reply []byte, err error) {
	if err := s.bill.add(); err != nil {
		return nil, err
	}
	err = s.guard.Do(ctx, func() error {
		reply, err = s.persist(ctx, request, s.limiter)
		return err
	})
	return reply, err
}

// check makes the probe. It does not queue behind the calls that wait for it.
func (s *service) check(ctx context.Context) error {
	_, err := s.persist(ctx, s.probe, rate.NewLimiter(rate.Inf, 1))
	if err == nil {
		_ = s.bill.add() // only a probe that is answered costs; the next call meets any error
	} else if client.KindOf(err) == client.Rejected {
		// Nothing is wrong with the request. Serper says so that it has no credits left.
		return client.Errorf(client.Fatal, "%v; check the account behind %s, and the service's URL", err, s.keyVariable)
	}
	return err
}

// persist repeats a request that may yet succeed. Being told to slow down uses
// up no attempt, and is an outage if it lasts.
func (s *service) persist(ctx context.Context, request any, limiter *rate.Limiter) ([]byte, error) {
	var throttled time.Time
	for n, attempts := 0, 0; limiter.Wait(ctx) == nil; n++ {
		reply, f := s.attempt(ctx, request)
		if f == nil {
			return reply, nil
		}
		if f.status == http.StatusTooManyRequests {
			if throttled = cmp.Or(throttled, time.Now()); time.Since(throttled) > s.o.OutageTimeout {
				return nil, &outage.Error{Service: s.name, Waited: s.o.OutageTimeout, Last: f}
			}
		} else if attempts++; attempts >= s.o.Attempts || client.KindOf(f) != client.Transient {
			return nil, f
		}
		select {
		case <-time.After(f.wait):
			outage.Pause(ctx, n)
		case <-ctx.Done():
		}
	}
	return nil, cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
}

func (s *service) attempt(ctx context.Context, request any) ([]byte, *failure) {
	ctx, cancel := context.WithTimeout(ctx, s.o.Timeout)
	defer cancel()
	f := &failure{}
	fail := func(kind client.Kind, format string, args ...any) ([]byte, *failure) {
		f.error = client.Errorf(kind, "%s at %s: %s", s.name, s.url, clip(oneLine(fmt.Sprintf(format, args...)), 400))
		return nil, f
	}
	response, err := s.send(ctx, request)
	if err == nil {
		defer response.Body.Close()
		f.status, f.wait = response.StatusCode, retryAfter(response.Header.Get("Retry-After"))
		f.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	}
	if f.tooLarge = len(f.body) > maxReply; len(s.key) >= 4 { // hiding a placeholder such as "x" would garble pages
		f.body = bytes.ReplaceAll(f.body, []byte(s.key), []byte("[hidden]"))
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	switch status := f.status; {
	case err != nil && ctx.Err() != nil:
		f.timedOut = true
		return fail(client.Transient, "no reply within %v", s.o.Timeout)
	case err != nil:
		return fail(client.Transient, "%v", err)
	case status == http.StatusOK && f.tooLarge:
		return fail(client.Rejected, "the reply is larger than %d MB", maxReply>>20)
	case status == http.StatusOK && s.isWhole(f.body):
		return f.body, nil
	case status == http.StatusOK:
		return fail(client.Transient, "the reply is cut short or is not the JSON expected")
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fail(client.Transient, "%s", f.said())
	case status < http.StatusBadRequest:
		return fail(client.Fatal, "%s; redirects are not followed, so give the final URL", f.said())
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired:
		return fail(client.Fatal, "%s; check %s and its account", f.said(), s.keyVariable)
	}
	return fail(client.Rejected, "%s", f.said())
}

func (s *service) send(ctx context.Context, request any) (*http.Response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = s.header.Clone()
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json")
	return s.http.Do(r)
}

// said returns the status and the service's own message.
func (f *failure) said() string {
	var body struct{ Message string }
	if json.Unmarshal(f.body, &body) != nil || body.Message == "" {
		return fmt.Sprintf("HTTP %d", f.status)
	}
	return fmt.Sprintf("HTTP %d: %s", f.status, clip(body.Message, 200))
}

// retryAfter reads seconds or a date, both of which Jina Reader sends.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	when, _ := http.ParseTime(header)
	return min(max(time.Until(when), 0), maxRetryAfter)
}
