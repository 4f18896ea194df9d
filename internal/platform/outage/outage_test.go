package outage_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/platform/outage"
)

func TestAServiceOfOurOwnIsRestartedAndWaitedForBeyondTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var restarted time.Time
		call := func() error {
			if restarted.IsZero() || time.Since(restarted) < 20*time.Minute {
				return errors.New("no answer")
			}
			return nil
		}
		g := &outage.Guard{Probe: func(context.Context) error { return call() }, Limit: 5 * time.Minute, Log: slog.New(slog.DiscardHandler), Life: t.Context()}
		g.Restart = func(time.Time, error) {
			if restarted.IsZero() {
				restarted = time.Now()
			}
		}
		if err := g.Do(t.Context(), call); err != nil || restarted.Sub(began) != g.Limit {
			t.Errorf("got %v, and a restart after %v", err, restarted.Sub(began))
		}
	})
}
