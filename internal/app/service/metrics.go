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
	m := &metrics{registry: telemetry.NewRegistry()}
	with := promauto.With(prometheus.WrapRegistererWithPrefix("memroll_serve_", m.registry))
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	m.requests = with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered. Code 499 is a caller that left."}, []string{"route", "code"})
	m.seconds = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "request_seconds", Help: "Time to answer a request.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 12),
	}, []string{"route"})
	m.rewards = with.NewSummaryVec(prometheus.SummaryOpts{Name: "reward", Help: "Rewards of finished trajectories."}, []string{"source"})
	m.steps = with.NewCounter(prometheus.CounterOpts{Name: "environment_steps_total", Help: "Steps applied to environments."})
	with.NewCounterFunc(prometheus.CounterOpts{Name: "environments_expired_total", Help: "Environments closed for being idle."},
		func() float64 { return float64(s.environments.counts().expired) })
	gauge("environments", "Open environments.", func() float64 { return float64(s.environments.counts().open) })
	gauge("tasks", "Distinct tasks that open environments share.", func() float64 { return float64(s.environments.counts().tasks) })
	gauge("groups", "Group requests in progress.", func() float64 { return float64(len(s.groups.places)) })
	if s.sampler != nil {
		status := s.sampler.pool.Status
		gauge("replicas_up", "Replicas of the policy that take requests.", func() float64 { return float64(status().Up) })
		gauge("policy_requests", "Requests in flight to the policy.", func() float64 { return float64(status().InFlight) })
		gauge("oldest_policy_request_seconds", "Age of the oldest of them.", func() float64 { return status().Oldest.Seconds() })
	}
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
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
