package weights

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
)

// state is what a server says of itself. One without the control routes is
// awake and has no label.
type state struct {
	asleep bool // or paused
	label  string
	// reloads says that it has the routes with which weights are replaced.
	reloads bool
}

func optional(err error) error {
	if errors.Is(err, client.ErrNoRoute) {
		return nil
	}
	return err
}

func stateOf(ctx context.Context, s *client.Server) (st state, err error) {
	if st.label, err = s.WeightVersion(ctx); optional(err) != nil {
		return st, err
	}
	st.asleep, err = s.IsSleeping(ctx)
	if optional(err) == nil && !st.asleep {
		st.asleep, err = s.IsPaused(ctx)
	}
	st.reloads = err == nil
	return st, optional(err)
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func wake(ctx context.Context, s *client.Server) error {
	return inTurn(func() error { return optional(s.Wake(ctx)) }, func() error { return s.Resume(ctx) })
}

// replace loads the full weights at path into a server with no request of ours
// in flight. It has the label loading meanwhile.
func replace(ctx context.Context, s *client.Server, path, loading, label string, asleep bool) error {
	return inTurn(
		// If we die from here on, whoever comes next must not trust these weights.
		func() error { return optional(s.SetWeightVersion(ctx, loading)) },
		func() error {
			if asleep {
				// The cache wakes last, so that loading has its memory to work in.
				return optional(s.Wake(ctx, "weights"))
			}
			return s.Pause(ctx)
		},
		// The pause can be long, and another process may have begun a load.
		func() error { return expect(ctx, s, loading) },
		func() error { return reload(ctx, s, path) },
		func() error {
			if asleep {
				return optional(s.Wake(ctx, "kv_cache"))
			}
			return nil
		},
		func() error { return s.ResetPrefixCache(ctx) },
		// Any call above may have been repeated on a server that had restarted.
		// Only the label set before them shows that one process saw them all,
		// and the new label must not be repeated on another.
		func() error { return expect(ctx, s, loading) },
		func() error { return optional(s.With(client.Options{Attempts: 1}).SetWeightVersion(ctx, label)) },
		func() error { return s.Resume(ctx) },
		func() error { return expect(ctx, s, label) },
	)
}

// lacksTensors matches what vLLM says of a checkpoint that left some weights out.
var lacksTensors = regexp.MustCompile(`the update did not load \d+ parameters|weights were not initialized`)

func reload(ctx context.Context, s *client.Server, path string) error {
	err := s.ReloadWeights(ctx, path)
	if err != nil && lacksTensors.MatchString(err.Error()) { // a 500 that waiting does not mend
		return fault.Errorf(fault.Fatal, "%s lacks tensors: %v", path, err)
	}
	return err
}

func expect(ctx context.Context, s *client.Server, label string) error {
	got, err := s.WeightVersion(ctx)
	if err == nil && got != label {
		return fault.Errorf(fault.Transient, "%s restarted, or was taken by another process, while it was loading weights", s)
	}
	return optional(err)
}

// Recover makes a server that a crash left asleep or paused able to answer. If
// its weights are lost or in doubt, it gets its own model back.
func Recover(ctx context.Context, s *client.Server, model string) error {
	st, err := stateOf(ctx, s)
	switch {
	case err != nil:
		return err
	case replicas.IsLoading(st.label) || st.asleep && IsOurs(st.label):
		base, err := s.Model(ctx, model)
		if err != nil {
			return err
		}
		return replace(ctx, s, ownPath(base), replicas.LoadingLabel(), replicas.RestoredLabel(), st.asleep)
	case st.asleep:
		return wake(ctx, s)
	}
	return nil
}

// IsOurs reports whether a label is that of full weights that a Loader put in
// place of a server's own.
func IsOurs(label string) bool { return strings.HasPrefix(label, ours) }

// CheckRoutes finds out, before any work is done, whether a server has the
// routes that loading will need. The warning is for a server with no labels.
func CheckRoutes(ctx context.Context, s *client.Server, adapters, sleeps bool) (warning string, err error) {
	if sleeps {
		if _, err := s.IsSleeping(ctx); err != nil {
			return "", missing(err, "the colocated placement puts the servers to sleep")
		}
	}
	if adapters {
		return "", missing(s.CanLoadAdapters(ctx), "LoRA checkpoints are loaded while the server runs")
	}
	if _, err := s.IsPaused(ctx); err != nil {
		return "", missing(err, "full weights are reloaded while the server runs")
	}
	if _, err := s.WeightVersion(ctx); errors.Is(err, client.ErrNoRoute) {
		return fmt.Sprintf("%s cannot label its weights, so nothing shows if another process has changed them; give this command a server of its own, or upgrade vLLM", s), nil
	}
	return "", nil
}

// CheckLaunch finds the flags whose absence would show only after a whole
// batch. rank is 0 for full weights. A server that does not tell passes.
func CheckLaunch(ctx context.Context, s *client.Server, rank int, sleeps bool) error {
	if rank == 0 && !sleeps {
		return nil
	}
	switch l, _ := s.Launch(ctx); {
	case sleeps && l.SleepMode != nil && !*l.SleepMode:
		return fault.Inputf("%s would keep its GPU while asleep; the colocated placement needs vLLM's --enable-sleep-mode", s)
	case l.MaxLoRARank > 0 && l.MaxLoRARank < rank:
		return fault.Inputf("trainer.lora_rank is %d, but %s was started with --max-lora-rank %d", rank, s, l.MaxLoRARank)
	}
	return nil
}

func missing(err error, why string) error {
	if errors.Is(err, client.ErrNoRoute) {
		return fault.Inputf("%s, but: %w", why, err)
	}
	return err
}
