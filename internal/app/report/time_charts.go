package report

import (
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/platform/timeuse"
)

// timeCharts has the totals, which compare several runs better than curves do, and a single run's curves.
func timeCharts(runs []*history) []chart {
	work, waits := workInAll(runs), waitsInAll(runs)
	if len(runs) > 1 {
		work.Wide, waits.Wide = true, true
		return []chart{work, waits}
	}
	one := []setting{{runs: runs}}
	return slices.Concat([]chart{work}, draw(one, batchWork, inFlight), []chart{waits}, draw(one, batchTime))
}

// workInAll gives each activity a bar of its own, as they can overlap.
func workInAll(runs []*history) chart {
	c := chart{
		Title: "Work in all", Unit: "% of the time", Top: 100, Parts: ordered(batchWork, timeuse.Activities),
		Caption: "Up to the last batch's commit. Sampling and training can overlap; each side waits for what its bar lacks of 100%. Idle is when neither works.",
	}
	for _, h := range runs {
		for i, name := range timeuse.Activities {
			if h.activityWall <= 0 || h.activity[name] <= 0 && !h.trained {
				continue
			}
			b := bar{Name: name, Values: make([]float64, len(c.Parts)), Text: duration(h.activity[name])}
			b.Values[i] = 100 * h.activity[name] / h.activityWall
			if len(runs) > 1 {
				b.Name = h.name + ": " + name
			}
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

func waitsInAll(runs []*history) chart {
	c := chart{Title: "Waits in all", Unit: "% of the time", Top: 100, Caption: "Each instant goes to what was waited for. Idle servers show as trainer, weights or us."}
	var spent []string
	for _, h := range runs {
		for part, seconds := range h.seconds {
			if seconds > 0 {
				spent = append(spent, part)
			}
		}
	}
	c.Parts = ordered(batchTime, spent)
	for _, h := range runs {
		if total := h.time(); total > 0 {
			b := bar{Name: h.name, Text: duration(total)}
			for _, part := range c.Parts {
				b.Values = append(b.Values, 100*h.seconds[part.Name]/total)
			}
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

func (h *history) time() (seconds float64) {
	for _, part := range slices.Sorted(maps.Keys(h.seconds)) {
		seconds += h.seconds[part]
	}
	return seconds
}
