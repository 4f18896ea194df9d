package simvllm

import (
	"net/http"
	"time"
)

// freeze is the state of a pause that keeps its requests, under Server.mu.
type freeze struct {
	frozen bool
	since  time.Time
	// turned closes, and is replaced, whenever frozen changes.
	turned  chan struct{}
	stopped chan struct{}
}

func newFreeze() freeze { return freeze{turned: make(chan struct{}), stopped: make(chan struct{})} }

func (f *freeze) turn() {
	close(f.turned)
	f.frozen, f.since, f.turned = !f.frozen, time.Now(), make(chan struct{})
}

// Stop drops the requests that are or become frozen, as the end of the process would.
func (s *Server) Stop() { close(s.engine.stopped) }

// pauseAndKeep needs s.mu, as thaw does.
func (s *Server) pauseAndKeep(x *exchange) reply {
	if s.o.NoKeep {
		return refuse(http.StatusBadRequest, "mode", "mode must be abort or wait")
	}
	e := &s.engine
	e.paused = true
	if !e.frozen {
		e.turn()
	}
	if x.URL.Query().Get("clear_cache") != "false" {
		for g := range e.open {
			g.weights = ""
		}
		clear(e.salted) // the requests go on with their old salts
		s.emptyCache()
	}
	return ok(fields{"status": "paused"})
}

func (s *Server) thaw() {
	if e := &s.engine; e.frozen {
		s.stats.Freezes = append(s.stats.Freezes, [2]time.Time{e.since, time.Now()})
		e.turn()
	}
}

// A stretch is a time in which a generation writes under one set of weights.
type stretch struct {
	weights string
	ended   <-chan struct{}
}

// proceed waits while the server is frozen. It returns nil and the reply if the generation ends here.
func (s *Server) proceed(x *exchange, g *generation, salt string) (*stretch, reply) {
	e := &s.engine
	s.mu.Lock()
	defer s.mu.Unlock()
	for e.frozen && x.Context().Err() == nil {
		turned := e.turned
		s.mu.Unlock()
		select {
		case <-turned:
		case <-x.Context().Done():
		case <-e.stopped:
			s.mu.Lock()
			return nil, reply{}
		}
		s.mu.Lock()
	}
	if x.Context().Err() != nil {
		return nil, reply{}
	}
	if refusal, allowed := s.step(g, salt); !allowed {
		return nil, refusal
	}
	return &stretch{g.weights, e.turned}, reply{}
}

// work waits out a generation's latency, from its first stretch on, and returns how long it ran.
func (s *Server) work(x *exchange, g *generation, c Call, now *stretch) (busy time.Duration, refusal reply, finished bool) {
	if s.o.Latency == nil {
		return 0, reply{}, true
	}
	for latency := s.o.Latency(c); now != nil; now, refusal = s.proceed(x, g, c.CacheSalt) {
		began := time.Now()
		select {
		case <-time.After(latency - busy):
			return busy + time.Since(began), reply{}, true
		case <-now.ended:
			busy += time.Since(began)
		case <-x.Context().Done():
			return 0, reply{}, false
		}
	}
	return 0, refusal, false
}
