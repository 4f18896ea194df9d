package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// The titles of a run's charts.
const (
	rewards     = "Reward"
	operations  = "Operations"
	refusals    = "Refused actions"
	storeSize   = "Store size"
	steps       = "Steps"
	completions = "Completion length"
	prompts     = "Prompt length"
	noSignal    = "Groups with no signal"
	wasted      = "Wasted samples"
	staleness   = "Staleness"
	entropy     = "Entropy"
	divergence  = "KL from the starting model"
	gradient    = "Gradient norm"
	logprobGap  = "Sampler against trainer"
	batchTime   = "Time for a batch"
)

// largest names a line whose joined points keep their peak.
const largest = "largest"

// runSections lays out the charts that are drawn from curves.
var runSections = []section{
	{Title: "Reward", Charts: []chart{
		{Title: rewards, Unit: "mean reward", Top: 1, Caption: "Over the trajectories of each batch."},
	}},
	{Title: "What the policy does", Charts: []chart{
		{Title: operations, Unit: "actions per trajectory", Wide: true, Caption: "How often each operation was applied."},
		{Title: storeSize, Unit: "entries", Caption: "At the end of a trajectory, on average."},
		{Title: refusals, Unit: "% of actions", Caption: "By the reason for refusing them."},
	}},
	{Title: "Tokens", Charts: []chart{
		{Title: completions, Unit: "tokens per step", Caption: "Thinking included."},
		{Title: prompts, Unit: "tokens per step", Caption: "A prefix that a group shares need be computed only once."},
		{Title: steps, Unit: "steps per trajectory", Caption: "Each is one prompt and one completion."},
		{Title: wasted, Unit: "% of their kind", Caption: "A duplicate repeats an earlier member of its group."},
	}},
	{Title: "Learning signal", Charts: []chart{
		{Title: noSignal, Unit: "% of groups", Top: 100, Caption: "Members with equal rewards teach nothing."},
		{Title: entropy, Unit: "nats per token", Caption: "Near 0, members stop differing."},
		{Title: gradient, Unit: "norm", Caption: "Before clipping."},
		{Title: divergence, Unit: "nats per token", Caption: "As the trainer estimates it."},
		{Title: staleness, Unit: "policy versions", Caption: "How far a group's oldest step is behind the trainer."},
		{Title: logprobGap, Unit: "mean |Δ logprob|", Caption: "With fresh samples, more than 0.05 suggests a fault."},
	}},
	{Title: "Where the time went", Charts: []chart{
		{Title: batchTime, Unit: "seconds", Caption: "What was waited for. “us” is start-up and writing files."},
	}},
}

// ordered sorts names for a legend. Operations and parts of the time keep their
// places, and so their colours, whichever of them occur.
func ordered(title string, names []string) (keys []key) {
	var known []string
	switch title {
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

// fill gives c its lines. With several runs each is a line, so a chart of
// several lines becomes one chart for each.
func fill(c chart, runs []*history) (charts []chart) {
	c.X = "batch"
	var names []string
	for _, h := range runs {
		for name, curve := range h.curves[c.Title] {
			// Zeros are worth a line only where they are news.
			if !curve.flat() || slices.Contains([]string{rewards, staleness, noSignal}, c.Title) || c.Title == operations && h.total.Ops[trajectory.Op(name)].Count > 0 {
				names = append(names, name)
			}
		}
	}
	if len(runs) == 1 {
		for _, k := range ordered(c.Title, names) {
			c.Lines = append(c.Lines, line{k, runs[0].curves[c.Title][k.Name].points()})
		}
		return []chart{c}
	}
	if c.Title == batchTime {
		return nil // the totals compare runs better
	}
	for _, k := range ordered(c.Title, names) {
		one := c
		one.Wide = false
		if k.Name != "" {
			one.Title += ": " + k.Name
		}
		for i, h := range runs {
			if curve := h.curves[c.Title][k.Name]; curve != nil && len(curve.buckets) > 0 {
				one.Lines = append(one.Lines, line{key{h.name, i}, curve.points()})
			}
		}
		charts = append(charts, one)
	}
	return charts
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

func timeChart(runs []*history) chart {
	c := chart{Title: "Time in all", Unit: "% of the time", Top: 100, Caption: "Summed over batches, up to the last one's commit. Idle servers show as trainer, weights or us."}
	spent := map[string]bool{}
	for _, h := range runs {
		for part, seconds := range h.seconds {
			if seconds > 0 {
				spent[part] = true
			}
		}
	}
	c.Parts = ordered(batchTime, slices.Collect(maps.Keys(spent)))
	for _, h := range runs {
		if total := h.time(); total > 0 {
			b := bar{Name: h.name, Text: duration(total)}
			for _, part := range c.Parts {
				b.Values = append(b.Values, 100*h.seconds[part.Name]/total)
			}
			c.Bars = append(c.Bars, b)
		}
	}
	c.Wide = len(runs) > 1
	return c
}

func (h *history) time() (seconds float64) {
	for _, part := range slices.Sorted(maps.Keys(h.seconds)) {
		seconds += h.seconds[part]
	}
	return seconds
}
