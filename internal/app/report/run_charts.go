package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// largest names a line whose joined points keep their peak.
const largest = "largest"

// The charts that are drawn from a run's curves.
var (
	rewards     = &chart{Title: "Reward", Unit: "mean reward", Top: 1, Caption: "Over the trajectories of each batch."}
	operations  = &chart{Title: "Operations", Unit: "actions per trajectory", Wide: true, Caption: "How often each operation was applied."}
	storeSize   = &chart{Title: "Store size", Unit: "entries", Caption: "At the end of a trajectory, on average."}
	refusals    = &chart{Title: "Refused actions", Unit: "% of actions", Caption: "By the reason for refusing them."}
	completions = &chart{Title: "Completion length", Unit: "tokens per step", Caption: "Thinking included."}
	prompts     = &chart{Title: "Prompt length", Unit: "tokens per step", Caption: "A prefix that a group shares need be computed only once."}
	steps       = &chart{Title: "Steps", Unit: "steps per trajectory", Caption: "Each is one prompt and one completion."}
	wasted      = &chart{Title: "Wasted samples", Unit: "% of their kind", Caption: "A duplicate repeats an earlier member of its group."}
	noSignal    = &chart{Title: "Groups with no signal", Unit: "% of groups", Top: 100, Caption: "Members with equal rewards teach nothing."}
	entropy     = &chart{Title: "Entropy", Unit: "nats per token", Caption: "Near 0, members stop differing."}
	gradient    = &chart{Title: "Gradient norm", Unit: "norm", Caption: "Before clipping."}
	divergence  = &chart{Title: "KL from the starting model", Unit: "nats per token", Caption: "As the trainer estimates it."}
	staleness   = &chart{Title: "Staleness", Unit: "policy versions", Caption: "How far a group's oldest step is behind the trainer."}
	logprobGap  = &chart{Title: "Sampler against trainer", Unit: "mean |Δ logprob|", Caption: "With fresh samples, more than 0.05 suggests a fault."}
	batchTime   = &chart{Title: "Time for a batch", Unit: "seconds", Caption: "What was waited for. “us” is start-up and writing files."}
)

// ordered sorts names for a legend. Operations and parts of the time keep their
// places, and so their colours, whichever of them occur.
func ordered(c *chart, names []string) (keys []key) {
	var known []string
	switch c {
	case operations:
		for _, op := range append(trajectory.Ops(), trajectory.WebOps()...) {
			known = append(known, string(op))
		}
	case batchTime:
		for part := range len(timeuse.Seconds{}) {
			known = append(known, timeuse.Part(part).String())
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	for color, name := range known {
		if slices.Contains(names, name) {
			keys = append(keys, key{name, color})
		}
	}
	return keys
}

// lineNames leaves out a line of zeros, unless those are news.
func lineNames(runs []*history, c *chart) (names []string) {
	for _, h := range runs {
		for of, curve := range h.curves {
			news := c == rewards || c == staleness || c == noSignal || c == operations && h.total.Ops[trajectory.Op(of.name)].Count > 0
			if of.chart == c && (news || !curve.flat()) {
				names = append(names, of.name)
			}
		}
	}
	return names
}

// draw gives the charts their lines. With several runs each is a line, so a
// chart of several lines becomes one chart for each.
func draw(runs []*history, charts ...*chart) (drawn []chart) {
	for _, c := range charts {
		keys, one := ordered(c, lineNames(runs, c)), *c
		one.X = "batch"
		if len(runs) == 1 {
			for _, k := range keys {
				one.Lines = append(one.Lines, line{k, runs[0].curves[series{c, k.Name}].points()})
			}
			drawn = append(drawn, one)
			continue
		}
		for _, k := range keys {
			one.Title, one.Wide, one.Lines = strings.TrimSuffix(c.Title+": "+k.Name, ": "), false, nil
			for i, h := range runs {
				if curve := h.curves[series{c, k.Name}]; curve != nil && len(curve.buckets) > 0 {
					one.Lines = append(one.Lines, line{key{h.name, i}, curve.points()})
				}
			}
			drawn = append(drawn, one)
		}
	}
	return drawn
}

func heldOutChart(runs []*history) chart {
	c := chart{
		Title: "Held-out reward", Unit: "mean reward", X: "policy version (batches trained on)", Top: 1,
		Caption: "On tasks that were never trained on. The band is ±1.96 standard errors.",
	}
	for i, h := range runs {
		l := line{key: key{h.name, i}}
		every := (len(h.heldOut) + mostPoints - 1) / mostPoints
		for n, e := range h.heldOut {
			if n%every == 0 || n == len(h.heldOut)-1 {
				l.Points = append(l.Points, heldOutPoint(e))
			}
		}
		if every > 1 && !strings.Contains(c.Caption, "Not every") {
			c.Caption += " Not every evaluation is drawn."
		}
		if len(runs) == 1 {
			l.Name = ""
		}
		if l.Points != nil {
			c.Lines = append(c.Lines, l)
		} else if h.trained {
			c.Empty = "No held-out score. grpo train scores the tasks that --eval-tasks names, before it trains and as it goes."
		}
	}
	return c
}

// heldOutPoint keeps the band within 0 and 1 if the rewards are. Terms and environments can take them beyond.
func heldOutPoint(e runfolder.Evaluation) []float64 {
	margin := 1.96 * e.StandardError
	low, high := e.Reward-margin, e.Reward+margin
	beyond := func(reward *float64) bool { return reward != nil && (*reward < 0 || *reward > 1) }
	if !beyond(&e.Reward) && !slices.ContainsFunc(e.Rewards, beyond) {
		low, high = max(low, 0), min(high, 1)
	}
	return []float64{float64(e.Version), e.Reward, low, high}
}

func timeCharts(runs []*history) []chart {
	c := chart{Title: "Time in all", Unit: "% of the time", Top: 100, Caption: "Summed over batches, up to the last one's commit. Idle servers show as trainer, weights or us."}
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
	if len(runs) > 1 { // the totals compare runs better than curves do
		c.Wide = true
		return []chart{c}
	}
	return append([]chart{c}, draw(runs, batchTime)...)
}

func (h *history) time() (seconds float64) {
	for _, part := range slices.Sorted(maps.Keys(h.seconds)) {
		seconds += h.seconds[part]
	}
	return seconds
}
