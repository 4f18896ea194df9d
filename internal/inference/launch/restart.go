package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/outage"
)

// deathsCountFor keeps rare deaths from adding up over a run of days. Only the time
// for which the server was up counts, or one that fails slowly would be tried for ever.
const deathsCountFor = time.Hour

// Restarts returns, by URL, the means to restart a server that hangs. Its callers are
// the ones to tell, since /health answers while an engine is stuck.
func (g *Group) Restarts() map[string]outage.Restart {
	restarts := map[string]outage.Restart{}
	for _, s := range g.servers {
		restarts[s.url] = s.endIfHung
	}
	return restarts
}

func (s *server) endIfHung(since time.Time, cause error) {
	s.mu.Lock()
	r := s.running
	s.mu.Unlock()
	if r != nil && r.ready.Before(since) {
		r.end(&child.Death{Summary: fmt.Sprintf("the server %s hung (%v)", s.Name, cause), Lines: r.Lines()})
		r.Stop()
	}
}

// supervise restarts s whenever it dies or hangs, until life ends or it has died too often.
// Its weights are then those that it was started with; the pool of replicas sees
// that, and loads the current ones before it sends a request.
func (g *Group) supervise(life context.Context, s *server) {
	for {
		r := s.running
		select {
		case <-life.Done():
			return
		case <-r.working.Done():
		}
		cause := context.Cause(r.working)
		if errors.Is(cause, context.Canceled) {
			cause = r.Death()
		}
		r.Stop()
		s.uptime += time.Since(r.ready)
		if err := g.restart(life, s, s.died(cause)); err != nil {
			if life.Err() == nil {
				g.o.Fail(g.explain(err))
			}
			return
		}
	}
}

func (g *Group) restart(life context.Context, s *server, cause error) error {
	turns := int64(1)
	if s.Alone {
		turns = g.all()
	}
	for cause != nil && life.Err() == nil {
		recent := len(s.deaths) - slices.IndexFunc(s.deaths, func(at time.Duration) bool { return s.uptime-at < deathsCountFor })
		if recent > g.o.Restarts {
			return fmt.Errorf("%w. It has had all its restarts (launch.restarts is %d); finished work is kept, and the same command goes on from there", cause, g.o.Restarts)
		}
		g.o.Log.Warn(fmt.Sprintf("restart %d of %d: %v", recent, g.o.Restarts, cause))
		if !outage.Pause(life, recent-1) || g.turns.Acquire(life, turns) != nil {
			break
		}
		cause = s.load(life)
		g.turns.Release(turns)
	}
	return life.Err()
}

// explain shows the end of the log of a server that err is about, and returns err.
func (g *Group) explain(err error) error {
	if f, ok := errors.AsType[*failure](err); ok && len(f.lines) > 1 {
		for _, line := range f.lines {
			g.o.Log.Info("| " + line)
		}
	}
	return err
}
