// Package probe probes model servers before GPU hours are spent on them. It
// changes nothing on a server, and knows nothing of tasks or run folders.
package probe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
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

// A list collects the checks of one server, and the cause of the first that failed.
type list struct {
	role   string
	checks []Check
	err    error
	// models is the list that reach got, if it got one.
	models client.Models
}

// add takes the result of a probe, and reports whether it passed.
func (l *list) add(name string, c Check, err error) bool {
	if err != nil {
		c = result(Fail, "%v", err)
	}
	c.Name = strings.TrimSpace(l.role + " " + name)
	l.checks, l.err = append(l.checks, c), cmp.Or(l.err, err)
	return err == nil
}

// Print writes one aligned line for each check.
func Print(w io.Writer, checks []Check) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range checks {
		message, traceback := fault.SplitTraceback(c.Detail)
		detail := fault.WithTraceback(strings.Join(strings.Fields(message), " "), strings.Join(traceback, "\n"))
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Status, c.Name, progress.Readable(detail))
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
func (l *list) reach(ctx context.Context, s *client.Server) bool {
	ctx, cancel := context.WithTimeoutCause(impatient(ctx), reachTimeout, fmt.Errorf("no reply within %v", reachTimeout))
	defer cancel()
	// The list of models is the one route that every kind of server has. A first
	// attempt that hangs leaves time for a second.
	models, err := s.Models(client.Limit(ctx, client.Options{Timeout: reachTimeout / 2}))
	l.models = models
	if fault.IsTransient(err) {
		return l.add("server", Check{}, fmt.Errorf("%w; check that the server is up and has loaded its model", err))
	}
	return l.add("server", result(OK, "%s", s.URL()), nil)
}

func withProbeLimits(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(impatient(ctx), probeTimeout, fmt.Errorf("no reply within %v; the server may be overloaded or asleep", probeTimeout))
}
