package report

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/trajectory"
)

// largest names a line whose joined points keep their peak.
const largest = "largest"

// The charts that are drawn from a run's curves.
var (
	rewards     = &chart{Title: "Reward", Unit: "mean reward", Top: 1, Caption: "Over the trajectories of each batch."}
	terms       = &chart{Title: "Term", Unit: "mean reward", Caption: "Its part in the reward of each batch."}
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
	cacheHits   = &chart{Title: "Prefix cache", Unit: "% of prompt tokens", Top: 100, Caption: "What the servers found cached, and what a group's shared prefixes alone allow."}
	batchWork   = &chart{Title: "Work for a batch", Unit: "seconds", Caption: "Since the batch before, which is the one trained on in that time."}
	inFlight    = &chart{Title: "Requests in flight", Unit: "requests", Caption: "The mean while sampling. Far below policy.concurrency, the servers have room to spare."}
	batchTime   = &chart{Title: "Waits for a batch", Unit: "seconds", Caption: "“us” is start-up and writing files."}
)

var allOps = slices.Concat(trajectory.Ops(), trajectory.WebOps(), []trajectory.Op{trajectory.Act})

// ordered sorts names for a legend. Operations and parts of the time keep their
// places, and so their colours, whichever of them occur.
func ordered(c *chart, names []string) (keys []key) {
	var known []string
	switch c {
	case operations:
		for _, op := range allOps {
			known = append(known, string(op))
		}
	case batchWork:
		known = slices.Clone(timeuse.Activities)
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
			news := c == rewards || c == staleness || c == noSignal || c == cacheHits || c == operations && h.total.Ops[trajectory.Op(of.name)].Count > 0
			if of.chart == c && (news || !curve.flat()) {
				names = append(names, of.name)
			}
		}
	}
	return names
}

func runsOf(settings []setting) []*history {
	return lo.FlatMap(settings, func(s setting, _ int) []*history { return s.runs })
}

// draw gives the charts their lines. With several runs each setting is a line,
// so a chart of several lines becomes one chart for each.
func draw(settings []setting, charts ...*chart) (drawn []chart) {
	runs := runsOf(settings)
	for _, c := range charts {
		keys := ordered(c, lineNames(runs, c))
		if len(runs) > 1 {
			drawn = append(drawn, lo.Map(keys, func(k key, _ int) chart { return compared(settings, c, k.Name) })...)
			continue
		}
		one := *c
		one.X = "batch"
		for _, k := range keys {
			points := runs[0].curves[series{c, k.Name}].points()
			if len(keys) > 1 && k.Name == "" {
				k.Name = strings.ToLower(c.Title)
			}
			one.Lines = append(one.Lines, line{k, points})
		}
		drawn = append(drawn, one)
	}
	return drawn
}

// operationCharts draws a single run's edits again by themselves, because on the
// scale of its Reads they would lie flat. Several runs have a chart for each operation.
func operationCharts(settings []setting) []chart {
	drawn := draw(settings, operations)
	if len(runsOf(settings)) != 1 {
		return drawn
	}
	edits := drawn[0]
	edits.Title, edits.Caption = "Edits", "Update and Delete, on a scale of their own."
	edits.Lines = lo.Filter(edits.Lines, func(l line, _ int) bool {
		return l.Name == string(trajectory.Update) || l.Name == string(trajectory.Delete)
	})
	return append(drawn, edits)
}

// compared draws one of a chart's lines for each setting.
func compared(settings []setting, c *chart, name string) chart {
	one := *c
	one.X, one.Wide = "batch", false
	if name != "" {
		one.Title += ": " + name
	}
	one.addSettings(settings, func(s setting, h *history) [][]float64 {
		width := lo.Max(lo.Map(s.runs, func(seed *history, _ int) float64 { return seed.curve(c, name).width }))
		return h.curve(c, name).widened(width).points()
	})
	return one
}

// addSettings draws each setting from the points of its runs.
func (c *chart) addSettings(settings []setting, points func(setting, *history) [][]float64) {
	for i, s := range settings {
		k := key{s.name, i}
		if len(settings) == 1 && len(s.runs) == 1 {
			k.Name = ""
		}
		curves := lo.Map(s.runs, func(h *history, _ int) [][]float64 { return points(s, h) })
		if len(curves) > 1 {
			c.addSeeds(k, s, curves)
		} else if len(curves) == 1 && len(curves[0]) > 0 {
			c.Lines = append(c.Lines, line{k, curves[0]})
		}
	}
	if len(c.Seeds) > 0 {
		c.Caption += " " + seedsCaption
	}
}
