// Package remote is what the connections to a command's servers have in common:
// where their keys come from, how calls are batched, and how outages are waited
// out. It knows nothing of what a server is asked.
package remote

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Options are shared by all the servers of a command.
type Options struct {
	// OutageTimeout is how long an outage or a rate limit is waited out.
	OutageTimeout time.Duration
	Clock         *timeuse.Clock // may be nil
	Log           *slog.Logger
	// PolicyKey, unless empty, is used in place of MEMROLL_POLICY_KEY.
	PolicyKey string
	// Restart has the servers that this process started, by URL.
	Restart map[string]outage.Restart
}

// StartUp makes a server that is down fail in seconds, while a user is watching.
var StartUp = client.Options{Timeout: 20 * time.Second, Attempts: 3, Backoff: 200 * time.Millisecond}

// A Role is the job of a model server, as its variables spell it: its key is
// MEMROLL_<role>_KEY.
type Role string

// The roles.
const (
	Policy   Role = "POLICY"
	Answerer Role = "ANSWERER"
	Embedder Role = "EMBEDDER"
	Judge    Role = "JUDGE"
	Reranker Role = "RERANKER"
	// Reward is a user's own server, with one route and no model.
	Reward Role = "REWARD"
)

// Dial returns a client with the role's key. It makes no request.
func (role Role) Dial(url string, timeout time.Duration, attempts int, o Options) (*client.Server, error) {
	variable := "MEMROLL_" + string(role)
	limits := client.Options{
		Timeout: timeout, Attempts: attempts, Patience: o.OutageTimeout,
		APIKey: os.Getenv(variable + "_KEY"), KeyVariable: variable + "_KEY", SharedKey: os.Getenv(client.SharedKeyVariable),
	}
	if role == Policy && o.PolicyKey != "" {
		limits.APIKey = o.PolicyKey
	}
	if role == Reward {
		limits.OneRoute, limits.SharedKey = true, ""
	}
	if !safeurl.Incomplete(url) {
		return client.New(url, limits)
	}
	// The address comes from a run folder or a fleet's coordinator, neither of which is told a key.
	for whole := range strings.SplitSeq(os.Getenv(variable), ",") {
		s, err := client.New(whole, limits)
		if err == nil && (s.URL() == url || safeurl.Public(whole) == url) {
			return s, nil
		}
	}
	return nil, fault.Inputf("a part of the path of %s may be a key, so it was not stored or passed on; put the whole URL in %s", url, variable)
}

// IsDown reports whether err is that of a server which may yet come up, and
// not of one that is set up wrongly.
func IsDown(err error) bool { return fault.IsTransient(err) && !fault.IsInput(err) }

// Origin names the folder that a server loaded a model from; "" if it does not say.
func Origin(ctx context.Context, server *client.Server, model string) string {
	models, _ := server.Models(client.Limit(ctx, StartUp)) // some servers list nothing
	return replicas.Snapshot{Models: models}.Weights(model).Origin
}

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
	guard := &outage.Guard{Service: name, Probe: probe, Limit: o.OutageTimeout, Restart: o.Restart[server.URL()], Log: o.Log, Life: life}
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
