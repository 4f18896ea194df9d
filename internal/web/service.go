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

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

const (
	maxReply      = 8 << 20
	maxRetryAfter = time.Minute
	// A shorter key than either service gives out is a placeholder, such as
	// "none", and hiding that would garble results.
	shortestKey = 20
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
	// A probe is a request for which a working service finds something.
	probe request
	// read makes a result of a reply, if that is whole.
	read func(reply []byte) (_ result, whole bool)
	// asResult makes a result of a failure that may concern only what was asked for.
	asResult func(*failure) (result, bool)
	// refused is the result of any other refusal.
	refused result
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

// errNothingFound stands for a passing result, which is also what a service gives
// that answers but can reach nothing. It is Transient, so the guard probes.
var errNothingFound = errors.New("it finds nothing")

// ask makes one paid call, and waits out an outage. A passing result stands
// only if it comes again between two probes that pass, as an outage may have
// ended just before the first of them.
func (s *service) ask(ctx context.Context, q request) (r result, err error) {
	if err := s.bill.add(); err != nil {
		return result{}, err
	}
	for range 2 {
		tries := 0
		err = s.guard.Do(ctx, func() (err error) {
			tries++
			r, err = s.try(ctx, q)
			if err == nil && r.Passing {
				return errNothingFound
			}
			return err
		})
		switch {
		case !errors.Is(err, errNothingFound):
			return r, err
		case ctx.Err() != nil:
			return result{}, context.Cause(ctx)
		case tries > outage.MostRepeats: // the guard gave up, with no probe
			return result{}, fault.Errorf(fault.Transient, "%s at %s keeps going down", s.name, safeurl.Public(s.url))
		}
	}
	return r, nil
}

func (s *service) try(ctx context.Context, q request) (result, error) {
	r, err := s.retry(ctx, q, s.limiter)
	f, failed := errors.AsType[*failure](err)
	if !failed {
		return r, err
	}
	if r, ok := s.asResult(f); ok {
		return r, nil
	}
	if !fault.IsIsolated(f) || f.tooLarge {
		return result{}, err
	}
	// A refused request and an empty account can get one status, and the latter is not worth waiting for.
	if err := s.check(ctx); fault.IsFatal(err) {
		return result{}, err
	}
	return s.refused, nil
}

// check makes the probe. It does not queue behind the calls that wait for it.
func (s *service) check(ctx context.Context) error {
	r, err := s.retry(ctx, s.probe, rate.NewLimiter(rate.Inf, 1))
	if err == nil {
		_ = s.bill.add() // only a probe that is answered costs; the next call meets any error
		if len(r.Links) == 0 && r.Page.Text == "" {
			return fault.Errorf(fault.Transient, "%s at %s answers, but finds nothing for a request that must succeed", s.name, safeurl.Public(s.url))
		}
	} else if f, ok := errors.AsType[*failure](err); ok && fault.IsIsolated(f) {
		if _, unreachable := s.asResult(f); !unreachable {
			// Nothing is wrong with the request. Serper says so that it has no credits left.
			return fault.Errorf(fault.Fatal, "%v; check the account behind %s, and the service's URL", err, s.keyVariable)
		}
	}
	return err
}

// retry repeats a request that may yet succeed. Being told to slow down uses
// up no attempt, and is an outage if it lasts.
func (s *service) retry(ctx context.Context, q request, limiter *rate.Limiter) (result, error) {
	var throttled time.Time
	for n, attempts := 0, 0; limiter.Wait(ctx) == nil; n++ {
		r, f := s.attempt(ctx, q)
		if f == nil {
			return r, nil
		}
		if f.status == http.StatusTooManyRequests {
			throttled = cmp.Or(throttled, time.Now())
			if time.Since(throttled) > s.o.OutageTimeout {
				return result{}, &outage.Error{Service: s.name, Waited: s.o.OutageTimeout, Last: f}
			}
		} else {
			attempts++
			if attempts >= s.o.Attempts || fault.KindOf(f) != fault.Transient {
				return result{}, f
			}
		}
		select {
		case <-time.After(f.wait):
			outage.Pause(ctx, n)
		case <-ctx.Done():
		}
	}
	return result{}, cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
}

func (s *service) attempt(ctx context.Context, q request) (result, *failure) {
	ctx, cancel := context.WithTimeout(ctx, s.o.Timeout)
	defer cancel()
	f := &failure{}
	fail := func(kind fault.Kind, format string, args ...any) (result, *failure) {
		said := safeurl.Redact(fmt.Sprintf(format, args...), s.url)
		f.error = fault.Errorf(kind, "%s at %s: %s", s.name, safeurl.Public(s.url), clip(oneLine(said), 400))
		return result{}, f
	}
	response, err := s.send(ctx, q)
	if err == nil {
		defer response.Body.Close()
		f.status, f.wait = response.StatusCode, retryAfter(response.Header.Get("Retry-After"))
		f.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	}
	f.tooLarge = len(f.body) > maxReply
	if len(s.key) >= shortestKey || len(s.key) >= 4 && f.status != http.StatusOK {
		f.body = bytes.ReplaceAll(f.body, []byte(s.key), []byte("[hidden]"))
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	status := f.status
	r, whole := s.read(f.body)
	switch {
	case err != nil && ctx.Err() != nil:
		f.timedOut = true
		return fail(fault.Transient, "no reply within %v", s.o.Timeout)
	case err != nil:
		return fail(fault.Transient, "%v", err)
	case status == http.StatusOK && f.tooLarge:
		return fail(fault.Isolated, "the reply is larger than %d MB", maxReply>>20)
	case status == http.StatusOK && whole:
		return r, nil
	case status == http.StatusOK:
		return fail(fault.Transient, "the reply is cut short or is not the JSON expected")
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fail(fault.Transient, "%s", f.said())
	case status < http.StatusBadRequest:
		return fail(fault.Fatal, "%s; redirects are not followed, so give the final URL", f.said())
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired:
		return fail(fault.Fatal, "%s; check %s and its account", f.said(), s.keyVariable)
	}
	return fail(fault.Isolated, "%s", f.said())
}

func (s *service) send(ctx context.Context, q request) (*http.Response, error) {
	body, _ := json.Marshal(q) // it has only strings and a boolean
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = s.header.Clone()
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
