package weights

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A target is a server's controls, and what it said of itself when they were
// opened. One without the control routes is awake and has no label.
type target struct {
	llm.Controls
	server *llm.Server
	label  string
	asleep bool // or paused
	// reloads says that it has the routes with which weights are replaced.
	reloads bool
	// frozen says that it holds requests which are to go on under the next weights.
	frozen bool
}

func optional(err error) error {
	if errors.Is(err, client.ErrNoRoute) {
		return nil
	}
	return err
}

func open(ctx context.Context, s *llm.Server) (t target, err error) {
	t.server = s
	t.Controls, err = s.Controls(ctx)
	if err != nil {
		return t, err
	}
	t.label, err = t.Label(ctx)
	if optional(err) != nil {
		return t, err
	}
	t.asleep, err = t.Paused(ctx)
	t.reloads = err == nil
	return t, optional(err)
}

func (t target) wake(ctx context.Context) error {
	if err := optional(t.Wake(ctx, llm.AllMemory)); err != nil {
		return err
	}
	return t.Resume(ctx)
}

// halt freezes the server's requests, if that is wanted and possible, or else waits for ours to end.
func (t *target) halt(ctx context.Context, g replicas.Gate, freeze bool) error {
	if freeze && !t.asleep && t.label != "" {
		held, err := g.Freeze(ctx)
		if held && err == nil {
			// This comes before the label changes, so that each token has the label of its weights.
			err = t.Freeze(ctx)
			t.frozen = err == nil
		}
		if t.frozen || optional(err) != nil && !client.Refused(err) {
			return err
		}
	}
	return g.Drain(ctx)
}

// replace has load put full weights into a server that runs no request of
// ours. It has the label loading meanwhile.
func (t target) replace(ctx context.Context, load func() error, loading, label string) error {
	// The cache wakes last, so that loading has its memory to work in.
	before := func() error { return optional(t.Wake(ctx, llm.WeightMemory)) }
	after := func() error { return optional(t.Wake(ctx, llm.CacheMemory)) }
	if !t.asleep {
		before, after = func() error { return t.Pause(ctx) }, func() error { return nil }
	}
	if t.frozen { // again, in case another process got the label
		before = func() error { return t.Freeze(ctx) }
	}
	for _, step := range []func() error{
		// If we die from here on, whoever comes next must not trust these weights.
		func() error { return optional(t.SetLabel(ctx, loading)) },
		before,
		// The pause can be long, and another process may have begun a load.
		func() error { return t.expect(ctx, loading) },
		load,
		after,
		func() error { return t.ResetCache(ctx) },
		// Any call above may have been repeated on a server that had restarted.
		// Only the label set before them shows that one process saw them all,
		// and the new label must not be repeated on another.
		func() error { return t.expect(ctx, loading) },
		func() error { return optional(t.SetLabel(client.Limit(ctx, client.Options{Attempts: 1}), label)) },
		func() error { return t.Resume(ctx) },
		func() error { return t.expect(ctx, label) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (t target) expect(ctx context.Context, label string) error {
	got, err := t.Label(ctx)
	if err == nil && got != label {
		return fault.Errorf(fault.Transient, "%s restarted, or was taken by another process, while it was loading weights", t.server)
	}
	return optional(err)
}

// Recover makes a server that a crash left asleep or paused able to answer. If
// its weights are lost or in doubt, it gets its own model back.
func Recover(ctx context.Context, s *llm.Server, model string) error {
	t, err := open(ctx, s)
	switch {
	case err != nil:
		return err
	case replicas.IsLoading(t.label) || t.asleep && IsOurs(t.label):
		base, err := s.Model(ctx, model)
		if err != nil {
			return err
		}
		return t.replace(ctx, func() error { return t.Reload(ctx, ownPath(base)) }, replicas.LoadingLabel(), replicas.RestoredLabel())
	case t.asleep:
		return t.wake(ctx)
	}
	return nil
}

// IsOurs reports whether a label is that of full weights that a Loader put in
// place of a server's own.
func IsOurs(label string) bool { return strings.HasPrefix(label, ours) }

// Needs are what a command will ask of a server. The zero value is full weights.
type Needs struct {
	Adapters bool
	Rank     int // of the adapters; 0 if unknown
	Sleep    bool
}

// Check finds out, before any work is done, whether a server has the routes and
// flags that loading will need. The warning is for a server with no labels.
func Check(ctx context.Context, s *llm.Server, needs Needs) (warning string, err error) {
	c, err := s.Controls(ctx)
	if err != nil {
		return "", err
	}
	if needs.Sleep {
		if err := c.CheckSleep(ctx, !needs.Adapters); err != nil {
			return "", missing(err, "the colocated placement puts the servers to sleep")
		}
	}
	if needs.Adapters {
		return "", missing(c.CheckAdapters(ctx, needs.Rank), "LoRA checkpoints are loaded while the server runs")
	}
	if _, err := c.Paused(ctx); err != nil {
		return "", missing(err, "full weights are reloaded while the server runs")
	}
	if _, err := c.Label(ctx); errors.Is(err, client.ErrNoRoute) {
		return fmt.Sprintf("%s cannot label its weights, so nothing shows if another process has changed them; give this command a server of its own, or upgrade vLLM", s), nil
	}
	return "", nil
}

func missing(err error, why string) error {
	if errors.Is(err, client.ErrNoRoute) {
		return fault.Inputf("%s, but: %w", why, err)
	}
	return err
}
