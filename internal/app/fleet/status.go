package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/app/telemetry"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/release"
)

// DefaultName is that of a fleet that is given none.
const DefaultName = "default"

// Status is a fleet's state at one time.
type Status struct {
	Release string `json:"release"`
	Batches int    `json:"batches"`
	// Groups are on disk; InFlight are with workers, and Queued wait for one.
	Groups        int   `json:"groups"`
	InFlight      int   `json:"groups_in_flight"`
	Queued        int   `json:"groups_queued"`
	PolicyVersion int64 `json:"policy_version"`
	ReplicasUp    int   `json:"replicas_up"`
	Replicas      int   `json:"replicas"`
	// The rates are over the last minute.
	GroupsPerSecond float64 `json:"groups_per_second"`
	StepsPerSecond  float64 `json:"steps_per_second"`
	Requests        int     `json:"requests_in_flight"`
	OldestSeconds   float64 `json:"oldest_request_seconds"`
	// SetAside counts tasks over the whole run; the other two are since the coordinator started.
	SetAside    int            `json:"tasks_set_aside"`
	Reassigned  int            `json:"groups_reassigned"`
	WorkersLost int            `json:"workers_lost"`
	Workers     []WorkerStatus `json:"workers"`
}

// WorkerStatus is one worker in a [Status].
type WorkerStatus struct {
	Name          string  `json:"name"`
	InFlight      int     `json:"groups_in_flight"`
	Delivered     int     `json:"groups_delivered"`
	Requests      int     `json:"requests_in_flight"`
	OldestSeconds float64 `json:"oldest_request_seconds"`
	SilentSeconds float64 `json:"silent_seconds"`
	// ReplicasUp counts those that this worker can use.
	ReplicasUp int `json:"replicas_up"`
}

type counts struct {
	at     time.Time
	steps  int64
	groups int
}

// recordCounts keeps the counts of each second of the last minute, for the rates.
func (c *Coordinator) recordCounts(now time.Time) {
	if n := len(c.history); n == 0 || now.Sub(c.history[n-1].at) >= time.Second {
		c.history = append(c.history[max(0, n-59):], counts{now, c.steps, c.delivered})
	}
}

// PolicyStatus adds the workers' calls to the coordinator's own.
func (c *Coordinator) PolicyStatus() replicas.Status {
	s := c.Pool.Status()
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Replies += c.steps
	s.Cache = s.Cache.Plus(c.cache)
	for _, w := range c.workers {
		s.InFlight += w.last.Policy.InFlight
		s.Unfinished += w.last.Policy.Unfinished
		s.Oldest = max(s.Oldest, w.last.Policy.Oldest)
	}
	return s
}

// Status returns the fleet's state.
func (c *Coordinator) Status() Status {
	p, policy := c.Progress(), c.PolicyStatus()
	s := Status{
		Release: release.Name, Batches: p.Batches, Groups: p.Committed + p.Pending, SetAside: p.Failed, Workers: []WorkerStatus{},
		ReplicasUp: policy.Up, Replicas: policy.Replicas, Requests: policy.InFlight, OldestSeconds: policy.Oldest.Seconds(),
	}
	for _, r := range c.Pool.View().Replicas {
		s.PolicyVersion = max(s.PolicyVersion, r.Weights.Version)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Queued, s.InFlight, s.Reassigned, s.WorkersLost = len(c.queue), len(c.jobs)-len(c.queue), c.reassigned, c.lost
	if len(c.history) > 0 {
		then := c.history[0]
		seconds := time.Since(then.at).Seconds()
		s.GroupsPerSecond, s.StepsPerSecond = float64(c.delivered-then.groups)/seconds, float64(c.steps-then.steps)/seconds
	}
	for _, w := range c.workers {
		s.Workers = append(s.Workers, WorkerStatus{
			Name: w.last.Name, InFlight: len(w.leases), Delivered: w.delivered, ReplicasUp: w.last.Policy.Up,
			Requests: w.last.Policy.InFlight, OldestSeconds: w.last.Policy.Oldest.Seconds(), SilentSeconds: time.Since(w.lastSeen).Seconds(),
		})
	}
	slices.SortFunc(s.Workers, func(a, b WorkerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// Measure gives the fleet's metrics.
func (c *Coordinator) Measure(m telemetry.Scrape) {
	s := c.Status()
	m.Gauge("workers", "Workers in the fleet.", float64(len(s.Workers)))
	m.Gauge("groups_in_flight", "Groups that workers hold.", float64(s.InFlight))
	m.Counter("groups_reassigned_total", "Groups handed out again.", float64(s.Reassigned))
	m.Counter("workers_lost_total", "Workers that fell silent or gave up.", float64(s.WorkersLost))
}

func (c *Coordinator) onStatus(m *nats.Msg) { respond(m, c.Status()) }

// Ask returns the status of the fleet at an address.
func Ask(ctx context.Context, address, name string, log *slog.Logger) (s Status, err error) {
	conn, err := dial(ctx, address, name, false, log)
	if err != nil {
		return s, err
	}
	defer conn.nats.Close()
	err = conn.ask(ctx, statusSubject, 5*time.Second, nil, &s)
	if errors.Is(err, nats.ErrNoResponders) {
		return s, fmt.Errorf("the fleet %q at %s has no coordinator", name, conn.where)
	}
	if err != nil {
		return s, fmt.Errorf("the coordinator at %s does not answer: %w", conn.where, err)
	}
	return s, nil
}

// Print writes the status for a person.
func (s Status) Print(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "groups\t%d done in %d batches, %d in flight, %d queued\n", s.Groups, s.Batches, s.InFlight, s.Queued)
	fmt.Fprintf(t, "rate\t%.2f groups/s, %.1f steps/s\n", s.GroupsPerSecond, s.StepsPerSecond)
	fmt.Fprintf(t, "policy\tversion %d, %d of %d replicas up, %d requests in flight, the oldest %.1f s\n", s.PolicyVersion, s.ReplicasUp, s.Replicas, s.Requests, s.OldestSeconds)
	fmt.Fprintf(t, "failures\t%d tasks set aside, %d groups reassigned, %d workers lost\n", s.SetAside, s.Reassigned, s.WorkersLost)
	fmt.Fprintf(t, "workers\t%d\n", len(s.Workers))
	if len(s.Workers) > 0 {
		fmt.Fprintln(t, "\nworker\tgroups\tdelivered\trequests\toldest\tsilent\treplicas")
	}
	for _, w := range s.Workers {
		fmt.Fprintf(t, "%s\t%d\t%d\t%d\t%.1f s\t%.1f s\t%d\n", progress.OneLine(w.Name), w.InFlight, w.Delivered, w.Requests, w.OldestSeconds, w.SilentSeconds, w.ReplicasUp)
	}
	return t.Flush()
}
