package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
)

// clock is the time that a trajectory has spent in policy calls. Of calls that
// run side by side, only the longest chain counts.
type clock struct {
	mu    sync.Mutex
	spent time.Duration
}

type clockKey struct{}

// WithClock returns a context whose policy calls are those of one trajectory,
// which has spent some of its time already. Without a clock, each call stands alone.
func WithClock(ctx context.Context, spent time.Duration) context.Context {
	return context.WithValue(ctx, clockKey{}, &clock{spent: spent})
}

// Spent reads the context's clock.
func Spent(ctx context.Context) time.Duration { return advance(ctx, 0) }

// advance moves the context's clock on to a time, unless it is past it.
func advance(ctx context.Context, to time.Duration) time.Duration {
	c, ok := ctx.Value(clockKey{}).(*clock)
	if !ok {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spent = max(c.spent, to)
	return c.spent
}

// Sample makes a policy call within what is left of the trajectory's time.
func (o *Options) Sample(ctx context.Context, session *replicas.Session, req llm.Request) (replicas.Sampled, error) {
	before := Spent(ctx)
	reply, err := session.Sample(ctx, req, o.TrajectoryTimeout-before)
	if errors.Is(err, replicas.ErrOutOfTime) {
		return reply, fmt.Errorf("its policy calls took more than rollout.trajectory_timeout, %v", o.TrajectoryTimeout)
	}
	advance(ctx, before+reply.Took)
	return reply, err
}
