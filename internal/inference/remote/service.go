package remote

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/outage"
)

// Service is a server with a bound on its requests in flight, whose outages are
// waited out. It is safe for concurrent use, and must be closed.
type Service struct {
	Server *client.Server
	// FailFast makes a call fail in an outage. It is set before the first call.
	FailFast bool

	slots *semaphore.Weighted
	guard *outage.Guard
	end   context.CancelFunc
}

// NewService takes over a server. The name is for messages, as in "the judge",
// and probe is a small call that the server answers if it works.
func NewService(name string, server *client.Server, concurrency int, probe func(context.Context) error, o Options) *Service {
	life, end := context.WithCancel(context.Background())
	guard := &outage.Guard{Service: name, Probe: probe, Limit: o.OutageTimeout, Log: o.Log, Life: life}
	return &Service{Server: server, slots: semaphore.NewWeighted(int64(concurrency)), guard: guard, end: end}
}

// Do runs call once there is room for it, and again after an outage.
func (s *Service) Do(ctx context.Context, call func() error) error {
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.slots.Release(1)
	if s.FailFast {
		return call()
	}
	return s.guard.Do(ctx, call)
}

// Close ends any wait for the server. A nil Service has nothing to close.
func (s *Service) Close() {
	if s != nil {
		s.end()
		s.Server.Close()
	}
}
