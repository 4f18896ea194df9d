package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// history is what a run's logs say. It takes no batch file to read.
type history struct {
	*folder
	curves      map[series]*curve
	total       runfolder.Metrics
	first, last runfolder.Metrics
	seconds     map[string]float64
	// heldOut has the scores under the latest setup, by version; others counts the rest.
	heldOut []runfolder.Evaluation
	others  int
	// failures are the first few tasks that were set aside, of failed.
	failures          []runfolder.Aside
	failed, skipped   int
	pending           int
	trained, finished bool
	problems          []string
}

func readHistory(ctx context.Context, f *folder) (*history, error) {
	h := &history{folder: f, curves: map[series]*curve{}, seconds: map[string]float64{}}
	for l, err := range f.run.Metrics() {
		h.note(err)
		if err == nil {
			h.addBatch(l)
		}
	}
	for a, err := range f.run.Asides() {
		h.note(err)
		if err == nil && a.Kind == runfolder.Failed {
			h.failed++
			if h.failed <= 50 {
				h.failures = append(h.failures, a)
			}
		}
	}
	h.note(trace.EachRecord(ctx, filepath.Join(f.dir, "trainer.jsonl"), h.addUpdate))
	h.note(trace.EachRecord(ctx, filepath.Join(f.dir, runfolder.EvalFile), func(e runfolder.Evaluation) { h.heldOut = append(h.heldOut, e) }))
	if n := len(h.heldOut); n > 0 {
		setup := h.heldOut[n-1].Setup
		h.heldOut = slices.DeleteFunc(h.heldOut, func(e runfolder.Evaluation) bool { return e.Setup != setup })
		slices.SortStableFunc(h.heldOut, func(a, b runfolder.Evaluation) int { return a.Version - b.Version })
		h.others = n - len(h.heldOut)
	}
	status, err := runfolder.ReadTrainerStatus(f.dir)
	h.note(err)
	if status.Error != "" {
		h.note(fmt.Errorf("the trainer of %s stopped: %.1000s", f.name, status.Error))
	}
	h.trained = h.trained || len(h.heldOut) > 0 || status.State != "" || has(f.dir, "control.json")
	pending, _ := f.run.PendingPlaces()
	h.pending = len(pending)

	// A summary may be left from before the run was extended.
	var summary struct{ Batches int }
	text, _ := os.ReadFile(filepath.Join(f.dir, runfolder.SummaryFile))
	h.finished = json.Unmarshal(text, &summary) == nil && summary.Batches == len(f.run.Numbers) && h.pending == 0
	return h, ctx.Err()
}

// note records a problem, unless it is how a run in progress looks.
func (h *history) note(err error) {
	if err != nil && !errors.Is(err, jsonl.ErrTorn) && !errors.Is(err, fs.ErrNotExist) && len(h.problems) <= 10 {
		h.problems = append(h.problems, err.Error())
	}
}

// series names a line of a chart.
type series struct {
	chart *chart
	name  string
}

func (h *history) plot(c *chart, name string, batch int, y float64) {
	of := series{c, name}
	if h.curves[of] == nil {
		h.curves[of] = &curve{peak: name == largest}
	}
	h.curves[of].add(float64(batch), y)
}

func per[A, B int | int64](a A, b B) float64 { return float64(a) / float64(b) }

func (h *history) addBatch(l runfolder.MetricsLine) {
	m := l.Metrics
	if h.total.Groups == 0 {
		h.first = m
	}
	h.last = m
	h.total.Merge(m)
	plot := func(c *chart, name string, y float64) { h.plot(c, name, m.Batch, y) }

	plot(rewards, "", m.Reward)
	actions, outcomes := 0, map[trajectory.Outcome]int{}
	for op, o := range m.Ops {
		plot(operations, string(op), per(o.Outcomes[trajectory.Applied], m.Trajectories))
		for outcome, n := range o.Outcomes {
			actions, outcomes[outcome] = actions+n, outcomes[outcome]+n
		}
	}
	for outcome, n := range outcomes {
		if outcome != trajectory.Applied {
			plot(refusals, string(outcome), 100*per(n, actions))
		}
	}
	plot(storeSize, "", m.StoreSize)
	plot(steps, "", per(m.Steps, m.Trajectories))
	if m.CompletionTokens > 0 { // a chat server returns none
		plot(completions, "", per(m.CompletionTokens, m.Steps))
	}
	plot(prompts, "as sent", per(m.PromptTokens, m.Steps))
	plot(prompts, "shared prefixes once", per(m.DistinctPromptTokens, m.Steps))
	plot(noSignal, "", 100*m.NoSignalShare)
	plot(wasted, "completions cut off", 100*per(m.CutCompletions, m.Steps))
	plot(wasted, "questions unanswered", 100*per(m.Unanswered, m.Questions))
	plot(wasted, "memories that overflowed", 100*per(m.Overflowed, m.Trajectories))
	plot(wasted, "duplicate trajectories", 100*per(m.DuplicateTrajectories, m.Trajectories))

	// These keys are the runner's, and a line that was recomputed lacks them.
	var extra struct {
		Seconds   map[string]float64
		Staleness *float64
	}
	_ = json.Unmarshal(l.Text, &extra)
	delete(extra.Seconds, "wall") // the sum of the parts
	for part, seconds := range extra.Seconds {
		plot(batchTime, part, seconds)
		h.seconds[part] += seconds
	}
	if extra.Staleness != nil {
		plot(staleness, largest, *extra.Staleness)
	}
}

// update is a line of trainer.jsonl.
type update struct {
	Batch, Update int
	Skipped       string
	Entropy, KL   *float64
	GradNorm      *float64 `json:"grad_norm"`
	Gap           *float64 `json:"logprob_gap"`
	StalenessMean *float64 `json:"staleness_mean"`
}

func (h *history) addUpdate(u update) {
	h.trained = true
	if u.Skipped != "" {
		h.skipped++
	}
	if u.Update > 1 {
		return // a batch's point is its first pass
	}
	for c, y := range map[*chart]*float64{entropy: u.Entropy, divergence: u.KL, gradient: u.GradNorm, logprobGap: u.Gap} {
		if y != nil {
			h.plot(c, "", u.Batch, *y)
		}
	}
	if u.StalenessMean != nil {
		h.plot(staleness, "mean", u.Batch, *u.StalenessMean)
	}
}

// mostPoints bounds a curve, and must be even.
const mostPoints = 400

// curve keeps any number of points in bounded memory, by joining neighbours.
type curve struct {
	// peak keeps the largest of joined values, and not their mean.
	peak    bool
	buckets []bucket
	width   float64 // the points in a full bucket
}

// bucket has the sums over n points.
type bucket struct{ n, x, y, peak float64 }

func (a bucket) plus(b bucket) bucket {
	return bucket{a.n + b.n, a.x + b.x, a.y + b.y, max(a.peak, b.peak)}
}

// add passes over a value that is not finite, such as a rate of nothing.
func (c *curve) add(x, y float64) {
	if math.IsNaN(y) || math.IsInf(y, 0) {
		return
	}
	point := bucket{1, x, y, y}
	c.width = max(c.width, 1)
	if last := len(c.buckets) - 1; last >= 0 && c.buckets[last].n < c.width {
		c.buckets[last] = c.buckets[last].plus(point)
		return
	}
	if len(c.buckets) == mostPoints {
		for i := range mostPoints / 2 {
			c.buckets[i] = c.buckets[2*i].plus(c.buckets[2*i+1])
		}
		c.buckets, c.width = c.buckets[:mostPoints/2], 2*c.width
	}
	c.buckets = append(c.buckets, point)
}

func (c *curve) points() (points [][]float64) {
	for _, b := range c.buckets {
		y := b.y / b.n
		if c.peak {
			y = b.peak
		}
		points = append(points, []float64{b.x / b.n, y})
	}
	return points
}

// flat reports whether every value is 0.
func (c *curve) flat() bool {
	return !slices.ContainsFunc(c.buckets, func(b bucket) bool { return b.y != 0 })
}
