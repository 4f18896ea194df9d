// Package telemetry serves a process's Prometheus metrics and its profiles. It is
// handed readings, and knows nothing of the commands that take them.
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
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/runfolder"
)

const tokenVariable = "MEMROLL_METRICS_TOKEN"

// Reading is a process's state. A part that it does not have is nil.
type Reading struct {
	Policy  *replicas.Status
	Seconds *timeuse.Seconds
	Run     *runfolder.Progress
	Fleet   *Fleet
}

// Fleet is a coordinator's state.
type Fleet struct {
	Workers, InFlight, Reassigned, WorkersLost int
}

// Check refuses an address that [Serve] would. An empty one turns telemetry off.
func Check(address string) error {
	if address == "" {
		return nil
	}
	if _, _, err := listen.Resolve(address); err != nil {
		return fault.Inputf("--metrics: %w", err)
	}
	return listen.RequireToken(address, os.Getenv(tokenVariable), tokenVariable)
}

// Serve offers /metrics and /debug/pprof/ at address until stop is called.
func Serve(address string, read func() Reading, log *slog.Logger) (stop func(), err error) {
	if err := Check(address); err != nil || address == "" {
		return func() {}, err
	}
	address, _, _ = listen.Resolve(address)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	registry := NewRegistry()
	registry.MustRegister(collector(read))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// Not pprof's cmdline: an address on it may hold a key.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: listen.Bearer(os.Getenv(tokenVariable), mux), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with the Close below
	log.Info(fmt.Sprintf("metrics are at http://%s/metrics", listener.Addr()))
	return func() { server.Close() }, nil
}

// NewRegistry returns a registry with the metrics of the process and of Go's runtime.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type collector func() Reading

// Describe says nothing, as which metrics there are depends on the reading.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (read collector) Collect(out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("memroll_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value float64) { send(prometheus.GaugeValue, name, help, value, nil) }
	counter := func(name, help string, value float64) { send(prometheus.CounterValue, name, help, value, nil) }
	r := read()
	if p := r.Policy; p != nil {
		counter("steps_total", "Replies of the policy.", float64(p.Replies))
		gauge("requests_in_flight", "Policy requests in flight.", float64(p.InFlight))
		gauge("oldest_request_seconds", "Age of the oldest policy request in flight.", p.Oldest.Seconds())
		gauge("trajectories_in_flight", "Trajectories begun and not finished.", float64(p.Unfinished))
		gauge("replicas_up", "Replicas that take requests.", float64(p.Up))
		gauge("replicas", "Replicas in all.", float64(p.Replicas))
	}
	if r.Seconds != nil {
		for part, seconds := range r.Seconds {
			send(prometheus.CounterValue, "seconds_total", "Wall time, by what it went to.", seconds, prometheus.Labels{"part": timeuse.Part(part).String()})
		}
	}
	if p := r.Run; p != nil {
		gauge("batches", "Batches in the run folder.", float64(p.Batches))
		gauge("groups", "Groups in the run folder.", float64(p.Committed+p.Pending))
		gauge("reward_sum", "Sum of those groups' mean rewards.", p.RewardSum)
		gauge("tasks_set_aside", "Tasks that gave no group.", float64(p.Failed))
		gauge("groups_replaced", "Groups with no signal that the refill replaced.", float64(p.NoSignal))
	}
	if f := r.Fleet; f != nil {
		gauge("workers", "Workers in the fleet.", float64(f.Workers))
		gauge("groups_in_flight", "Groups that workers hold.", float64(f.InFlight))
		counter("groups_reassigned_total", "Groups handed out again.", float64(f.Reassigned))
		counter("workers_lost_total", "Workers that fell silent or gave up.", float64(f.WorkersLost))
	}
}
