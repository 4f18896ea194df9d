package sample

import (
	"fmt"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// A lap is what went on between the commits of two batches.
type lap struct {
	waited   timeuse.Seconds
	activity timeuse.Activity
	// cache is that of the lap, and cacheTotal that of the process.
	cache, cacheTotal replicas.Cache
}

// next ends the lap that is running, and holds it from then on.
func (l *lap) next(clock *timeuse.Clock, total replicas.Cache) {
	l.waited, l.activity = clock.Lap()
	l.cache, l.cacheTotal = total.Since(l.cacheTotal), total
}

// metrics returns its keys in a line of metrics.jsonl.
func (l *lap) metrics() map[string]any {
	m := map[string]any{"seconds": l.waited.Map(), "activity": l.activity.Map()}
	if n := l.activity.InFlight(); n > 0 {
		m["requests_in_flight"] = n
	}
	if rate, known := l.cache.HitRate(); known {
		m["cache_hit_rate"] = rate
	}
	return m
}

func (l *lap) String() string {
	text := l.waited.String()
	if activity := l.activity.String(); activity != "" {
		text += "; " + activity
	}
	if rate, known := l.cache.HitRate(); known {
		text += fmt.Sprintf("; %.0f%% of prompt tokens cached", 100*rate)
	}
	return text
}
