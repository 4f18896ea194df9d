// Package telemetry serves a process's Prometheus metrics and its profiles. It
// knows nothing of the commands whose values it shows.
package telemetry

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

const tokenVariable = "MEMROLL_METRICS_TOKEN"

// Resolve returns the address at which [Serve] would listen. An empty one turns telemetry off.
func Resolve(address string) (string, error) {
	if address == "" {
		return "", nil
	}
	address, _, err := listen.Resolve(address, os.Getenv(tokenVariable), tokenVariable)
	if err != nil {
		return "", fmt.Errorf("--metrics: %w", err)
	}
	return address, nil
}

// Serve offers /metrics and /debug/pprof/ at address until stop is called.
func Serve(address string, measure func(Scrape), log *slog.Logger) (stop func(), err error) {
	address, err = Resolve(address)
	if address == "" {
		return func() {}, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(NewRegistry(measure), promhttp.HandlerOpts{}))
	// Not pprof's cmdline: an address on it may hold a key.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: listen.Bearer(os.Getenv(tokenVariable), mux), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with the Close below
	log.Info(fmt.Sprintf("metrics are at http://%s/metrics", listener.Addr()))
	return func() { server.Close() }, nil
}

// NewRegistry returns a registry with the metrics of the process, of Go's
// runtime, and those that measure gives at each scrape.
func NewRegistry(measure func(Scrape)) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector(measure))
	return registry
}

type collector func(Scrape)

// Describe says nothing, as which metrics there are may change.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (measure collector) Collect(out chan<- prometheus.Metric) { measure(out) }

// Scrape takes the present values of metrics. Their names get the prefix memroll_.
type Scrape chan<- prometheus.Metric

func (s Scrape) send(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("memroll_"+name, help, nil, labels), kind, value)
}

// Gauge gives a value that may fall.
func (s Scrape) Gauge(name, help string, value float64) {
	s.send(prometheus.GaugeValue, name, help, value, nil)
}

// Counter gives a value that only rises.
func (s Scrape) Counter(name, help string, value float64) {
	s.send(prometheus.CounterValue, name, help, value, nil)
}

// Sampling gives the metrics of any process that samples groups.
func (s Scrape) Sampling(p replicas.Status, spent timeuse.Seconds) {
	s.Counter("steps_total", "Replies of the policy.", float64(p.Replies))
	s.Gauge("requests_in_flight", "Policy requests in flight.", float64(p.InFlight))
	s.Gauge("oldest_request_seconds", "Age of the oldest policy request in flight.", p.Oldest.Seconds())
	s.Gauge("trajectories_in_flight", "Trajectories begun and not finished.", float64(p.Unfinished))
	s.Gauge("replicas_up", "Replicas that take requests.", float64(p.Up))
	s.Gauge("replicas", "Replicas in all.", float64(p.Replicas))
	for part, seconds := range spent {
		s.send(prometheus.CounterValue, "seconds_total", "Wall time, by what it went to.", seconds, prometheus.Labels{"part": timeuse.Part(part).String()})
	}
}
