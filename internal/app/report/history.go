package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/samber/lo"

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
	// activity covers activityWall seconds, as the lines of earlier releases have none.
	activity     map[string]float64
	activityWall float64
	// terms are the names in its rewards, and scored says that those have a built-in score beside them.
	terms  map[string]bool
	scored bool
	// heldOut has the scores under the latest setup, by version; others counts the rest.
	heldOut []runfolder.Evaluation
	others  int
	stages  []stage
	// failures are the first few tasks that were set aside, of failed.
	failures          []runfolder.Aside
	failed, skipped   int
	pending           int
	trained, finished bool
	problems          []string
}

func readHistory(ctx context.Context, f *folder) (*history, error) {
	h := &history{folder: f, curves: map[series]*curve{}, seconds: map[string]float64{}, activity: map[string]float64{}, terms: map[string]bool{}}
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
	for _, e := range h.heldOut {
		h.addNames(e.Score, e.Terms)
	}
	h.readStages(ctx)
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

// curve returns a line so far. A term that has not occurred was 0 in every batch.
func (h *history) curve(c *chart, name string) *curve {
	if known := h.curves[series{c, name}]; known != nil {
		return known
	}
	if c == terms && (h.terms[name] || len(h.terms) <= mostTerms) {
		return h.curve(rewards, "").zeros()
	}
	return &curve{peak: c == staleness && name == largest}
}

func (h *history) plot(c *chart, name string, batch int, y float64) {
	line := h.curve(c, name)
	line.add(float64(batch), y)
	h.curves[series{c, name}] = line
}

func (h *history) addNames(score *float64, terms map[string]float64) {
	h.scored = h.scored || score != nil
	for _, name := range slices.Sorted(maps.Keys(terms)) {
		if len(h.terms) <= mostTerms { // one more shows that there are too many
			h.terms[name] = true
		}
	}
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

	h.addNames(m.Score, m.Terms)
	for name := range h.terms { // before the reward, whose curve gives a new term its earlier batches
		plot(terms, name, m.Terms[name])
	}
	plot(rewards, "", m.Reward)
	if m.Score != nil {
		plot(rewards, builtInScore, *m.Score)
	}
	// What did not occur is plotted as 0, or a mean over seeds would pass over it.
	for _, op := range lo.Union(allOps, lo.Keys(m.Ops)) {
		plot(operations, string(op), per(m.Ops[op].Outcomes[trajectory.Applied], m.Trajectories))
	}
	actions, outcomes := 0, map[trajectory.Outcome]int{}
	for _, o := range m.Ops {
		for outcome, n := range o.Outcomes {
			actions, outcomes[outcome] = actions+n, outcomes[outcome]+n
		}
	}
	for _, outcome := range trajectory.Outcomes() {
		if outcome != trajectory.Applied {
			plot(refusals, string(outcome), 100*per(outcomes[outcome], max(actions, 1)))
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
		Seconds, Activity map[string]float64
		Staleness         *float64
		InFlight          *float64 `json:"requests_in_flight"`
		CacheHitRate      *float64 `json:"cache_hit_rate"`
	}
	_ = json.Unmarshal(l.Text, &extra)
	if extra.Activity != nil {
		h.activityWall += extra.Seconds["wall"]
	}
	for name, seconds := range extra.Activity {
		plot(batchWork, name, seconds)
		h.activity[name] += seconds
	}
	if extra.InFlight != nil {
		plot(inFlight, "", *extra.InFlight)
	}
	if extra.CacheHitRate != nil {
		plot(cacheHits, "hits", 100**extra.CacheHitRate)
		plot(cacheHits, "shared prefixes", 100-100*per(m.DistinctPromptTokens, m.PromptTokens))
	}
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
