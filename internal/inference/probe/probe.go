// Package probe probes model servers before GPU hours are spent on them. It
// changes nothing on a server, and knows nothing of tasks or run folders.
package probe

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// The statuses of a check.
const (
	OK   = "ok"
	Warn = "warn" // a run will work, but perhaps not as meant
	Fail = "fail"
	Skip = "skip"
)

// A Check is the result of one probe.
type Check struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
}

func result(status, format string, args ...any) Check {
	return Check{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func failed(err error) (Check, error) { return result(Fail, "%v", err), err }

func (c Check) named(name string) Check {
	c.Name = name
	return c
}

// Print writes one aligned line for each check.
func Print(w io.Writer, checks []Check) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Status, c.Name, strings.Join(strings.Fields(c.Detail), " "))
	}
	return table.Flush()
}

const (
	// reachTimeout is how long a server may take to show that it is there.
	reachTimeout = 5 * time.Second
	// probeTimeout allows for a model's first forward pass, and for a queue.
	probeTimeout = 2 * time.Minute
)

// impatient retries quickly: enough to ride out a stray fault, and no more.
func impatient(ctx context.Context) context.Context {
	return client.Limit(ctx, client.Options{Attempts: 4, Backoff: 100 * time.Millisecond})
}

// reach checks that s answers. Any HTTP status but a server's failure will do,
// as the checks that follow explain it better.
func reach(ctx context.Context, s *client.Server) (Check, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, reachTimeout, fmt.Errorf("no reply within %v", reachTimeout))
	defer cancel()
	// The list of models is the one route that every kind of server has. A first
	// attempt that hangs leaves time for a second.
	_, err := s.Models(client.Limit(ctx, client.Options{Timeout: reachTimeout / 2}))
	if fault.IsTransient(err) {
		return failed(fmt.Errorf("%w; check that the server is up and has loaded its model", err))
	}
	return result(OK, "%s", s.URL()), nil
}

func withProbeTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no reply within %v; the server may be overloaded or asleep", probeTimeout))
}
