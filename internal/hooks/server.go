package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	inFlight = 1024
	// attempts are those of one call. A trajectory may make the call again.
	attempts = 3
)

// Server is a [Function] that is posted each trajectory. It is safe for
// concurrent use, and must be closed.
type Server struct {
	*remote.Service
	timeout time.Duration
	// answered is the last trajectory that got a reward.
	answered atomic.Pointer[[]byte]
}

// NewServer makes no request. timeout bounds each attempt at a call.
func NewServer(url string, timeout time.Duration, o remote.Options) (*Server, error) {
	server, err := remote.Reward.Dial(url, timeout, attempts, o)
	if err != nil {
		return nil, err
	}
	s := &Server{timeout: timeout}
	s.Service = remote.NewService("the reward server", server, inFlight, s.probe, o)
	return s, nil
}

// Check fails in seconds if nothing answers at the address. It posts nothing.
func (s *Server) Check(ctx context.Context) error {
	err := s.Server.Do(client.Limit(ctx, remote.StartUp), client.Call{Lookup: true})
	// A server that takes only POST may refuse a GET in any way, but 502 to 504 come from a proxy before it.
	if e, ok := errors.AsType[*client.Error](err); ok && e.Status != 0 && (e.Status < http.StatusBadGateway || e.Status > http.StatusGatewayTimeout) {
		return nil
	}
	return err
}

// probe tells an outage from a failure on one trajectory, by a call that has worked before.
func (s *Server) probe(ctx context.Context) error {
	trajectory := s.answered.Load()
	if trajectory == nil {
		return s.Check(ctx)
	}
	_, err := s.post(client.Limit(ctx, client.Options{Attempts: 1}), *trajectory)
	return err
}

// Reward is [Function.Reward].
func (s *Server) Reward(ctx context.Context, a python.Argument) (result json.RawMessage, err error) {
	trajectory := a.JSON()
	var took time.Duration
	err = s.Do(ctx, func() (err error) {
		began := time.Now()
		result, err = s.post(ctx, trajectory)
		took = time.Since(began)
		return err
	})
	if err == nil {
		s.answered.Store(&trajectory)
		return result, nil
	}
	if took >= attempts*s.timeout { // as with Python, a hang is not waited for again
		err = fault.Isolate(err)
	}
	return nil, fmt.Errorf("reward.url: %w", err)
}

func (s *Server) post(ctx context.Context, trajectory []byte) (json.RawMessage, error) {
	call := client.Call{Body: trajectory, Hint: "the URL must be that of a route which takes POST"}
	return client.Fetch(ctx, s.Server, call, func(reply []byte) (json.RawMessage, error) {
		// Checked here too, since the client hides the keys that a reply may quote.
		if _, err := readResult(reply); err != nil {
			return nil, fault.Errorf(fault.Isolated, "it returned %w", err)
		}
		return bytes.Clone(reply), nil
	})
}
