package notify

import (
	"context"
	"iter"
	"time"
)

// Ticks yields the time at once, and then after each period until ctx ends.
func Ticks(ctx context.Context, period time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for tick := time.Tick(period); yield(time.Now()); {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}
}
