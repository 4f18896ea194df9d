package client

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// waitsBetween returns the waits, in fake time, of a call whose attempts all fail with that Retry-After.
func waitsBetween(t *testing.T, o Options, header func() string) (waits []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		s, err := New("127.0.0.1", o) // never contacted
		if err != nil {
			t.Fatal(err)
		}
		last := time.Now()
		_ = s.retry(t.Context(), "/", func() *Error {
			waits, last = append(waits, time.Since(last)), time.Now()
			return s.statusError(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header()}}}, nil, "")
		})
	})
	return waits[1:]
}

func TestWaitsDoubleWithJitterUpToACap(t *testing.T) {
	o, none := Options{Attempts: 10, Backoff: time.Second}, func() string { return "" }
	waits := waitsBetween(t, o, none)
	for i, wait := range waits {
		if middle := min(time.Second<<i, maxBackoff); wait < middle/2 || wait > middle*3/2+1 {
			t.Errorf("wait %d is %v", i, wait)
		}
	}
	if len(waits) != 9 || slices.Equal(waits, waitsBetween(t, o, none)) {
		t.Errorf("waits = %v, twice", waits)
	}
}

func TestRetryAfterIsHonouredWithinACap(t *testing.T) {
	for _, tc := range []struct {
		header string
		want   time.Duration
	}{{"7", 7 * time.Second}, {"0.5", time.Second / 2}, {"1e99", time.Minute}, {"date", 9 * time.Second}, {"-3", 0}, {"NaN", 0}, {"soon", 0}} {
		wait := waitsBetween(t, Options{Attempts: 2, Backoff: time.Millisecond}, func() string {
			if tc.header == "date" {
				return time.Now().Add(9 * time.Second).UTC().Format(http.TimeFormat)
			}
			return tc.header
		})[0]
		if wait <= tc.want || wait > tc.want+2*time.Millisecond {
			t.Errorf("Retry-After %q: waited %v", tc.header, wait)
		}
	}
}

func TestIdleConnectionsCloseBeforeVLLMClosesThem(t *testing.T) {
	s, _ := New("127.0.0.1", Options{})
	if idle := s.http.Transport.(*http.Transport).IdleConnTimeout; idle <= 0 || idle >= 5*time.Second {
		t.Errorf("idle time-out = %v", idle)
	}
}

func TestARateLimitUsesUpNoAttemptsUntilPatienceEnds(t *testing.T) {
	for lasts, passes := range map[time.Duration]bool{4 * time.Minute: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			s, _ := New("127.0.0.1", Options{Attempts: 1, Patience: 5 * time.Minute}) // never contacted
			began := time.Now()
			err := s.retry(t.Context(), "/", func() *Error {
				if time.Since(began) > lasts {
					return nil
				}
				return s.statusError(&http.Response{StatusCode: http.StatusTooManyRequests}, nil, "")
			})
			if (err == nil) != passes || time.Since(began) > 6*time.Minute {
				t.Errorf("a limit of %v: %v after %v", lasts, err, time.Since(began))
			}
		})
	}
}

func TestObjectWritesWhatMarshalDoes(t *testing.T) {
	for _, fields := range []map[string]any{{}, {
		"top_k": 20.0, "top_p": 0.95, "seed": int64(1<<63 - 1), "echo": false, "model": "a\"\xff<", "stop": []int32(nil), "more": map[string]any{"x": 1},
	}} {
		want, _ := json.Marshal(fields)
		fields["refused"] = true
		if got := Object(fields, "refused"); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
