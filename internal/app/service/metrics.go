package service

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/memroll/memroll/internal/app/telemetry"
)

// metrics have no label that a caller chooses.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	rewards  *prometheus.SummaryVec
	steps    prometheus.Counter
}

func newMetrics(s *service) *metrics {
	m := &metrics{registry: telemetry.NewRegistry(s.measure)}
	with := promauto.With(prometheus.WrapRegistererWithPrefix("memroll_serve_", m.registry))
	m.requests = with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered. Code 499 is a caller that left."}, []string{"route", "code"})
	m.seconds = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "request_seconds", Help: "Time to answer a request.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 12),
	}, []string{"route"})
	m.rewards = with.NewSummaryVec(prometheus.SummaryOpts{Name: "reward", Help: "Rewards of finished trajectories."}, []string{"source"})
	m.steps = with.NewCounter(prometheus.CounterOpts{Name: "environment_steps_total", Help: "Steps applied to environments."})
	return m
}

func (s *service) measure(m telemetry.Scrape) {
	n := s.environments.counts()
	m.Counter("serve_environments_expired_total", "Environments closed for being idle.", float64(n.expired))
	m.Gauge("serve_environments", "Open environments.", float64(n.open))
	m.Gauge("serve_tasks", "Distinct tasks that open environments share.", float64(n.tasks))
	m.Gauge("serve_groups", "Group requests in progress.", float64(len(s.groups.places)))
	if s.sampler != nil {
		p := s.sampler.pool.Status()
		m.Gauge("serve_replicas_up", "Replicas of the policy that take requests.", float64(p.Up))
		m.Gauge("serve_policy_requests", "Requests in flight to the policy.", float64(p.InFlight))
		m.Gauge("serve_oldest_policy_request_seconds", "Age of the oldest of them.", p.Oldest.Seconds())
	}
}

// count records each request under the pattern that it matched.
func (m *metrics) count(mux http.Handler) http.Handler {
	route := promhttp.WithLabelFromRequest("route", func(r *http.Request) string {
		if !strings.Contains(r.Pattern, " ") { // no route, or refused before routing
			return "other"
		}
		return r.Pattern
	})
	return promhttp.InstrumentHandlerCounter(m.requests, promhttp.InstrumentHandlerDuration(m.seconds, mux, route), route)
}
