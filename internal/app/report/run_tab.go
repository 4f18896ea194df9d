package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/runfolder"
)

func runsTab(groups []setting, seeds comparison) tab {
	t, runs := tab{Name: "Rollouts", Notes: slices.Clone(seeds.notes)}, runsOf(groups)
	for _, h := range runs {
		if h.trained {
			t.Name = "Training"
		}
		for _, note := range h.notes() {
			if len(runs) > 1 {
				note = h.name + ": " + note
			}
			t.Notes = append(t.Notes, note)
		}
	}
	if len(termNames(runs)) > mostTerms {
		t.Notes = append(t.Notes, fmt.Sprintf("Only %d of the reward's terms are drawn. metrics.jsonl has them all.", mostTerms))
	}
	if hasSeeds(groups) {
		t.add(section{Title: "Seeds", Tables: []table{{Title: seeds.table.Title, Rows: seeds.table.Cells}}})
	} else if setupsDiffer(groups) {
		t.Notes = append(t.Notes, setupsNote)
	}
	if len(runs) == 1 {
		t.Tiles = runs[0].tiles()
	} else {
		t.add(section{Title: "Runs", Tables: []table{runsTable(runs)}})
	}
	stageRewards, stages := describeStages(runs)
	t.add(section{Title: "Reward", Charts: append(rewardCharts(groups), stageRewards)})
	t.add(section{Title: "Stages", Tables: stages})
	t.add(section{Title: "The reward's terms", Charts: termCharts(groups)})
	t.add(section{Title: "What the policy does", Charts: append(operationCharts(groups), draw(groups, storeSize, refusals)...)})
	t.add(section{Title: "Tokens", Charts: draw(groups, completions, prompts, cacheHits, steps, wasted)})
	t.add(section{Title: "Learning signal", Charts: draw(groups, noSignal, entropy, gradient, divergence, staleness, logprobGap)})
	t.add(section{Title: "Where the time went", Charts: timeCharts(runs)})
	t.add(section{Title: "Details", Tables: append(failuresTables(runs), settingsTable(runs))})
	t.markStages(groups)
	return t
}

func (h *history) notes() (notes []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	say(!h.finished, "The run is still going, or was stopped. It has %s, and %s in no batch yet.",
		progress.Count(len(h.run.Numbers), "batch", "batches"), progress.Count(h.pending, "finished group", "finished groups"))
	say(h.failed > 0, "%s failed, and no figure includes them. The details list why.", progress.Count(h.failed, "task", "tasks"))
	say(h.total.SetAsideNoSignal > 0, "Refill replaced %s with no signal, so the batches' reward describes only those kept.",
		progress.Count(h.total.SetAsideNoSignal, "group", "groups"))
	say(h.skipped > 0, "%s changed no weight, for want of a signal or a finite gradient.", progress.Count(h.skipped, "update", "updates"))
	say(h.others > 0, "%s under other tasks or settings cannot be compared, and is not drawn.", progress.Count(h.others, "held-out score", "held-out scores"))
	failed := 0
	for _, e := range h.heldOut {
		failed = max(failed, e.Failed)
	}
	say(failed > 0, "Up to %s failed in an evaluation, and its mean leaves them out.", progress.Count(failed, "held-out task", "held-out tasks"))
	if c := h.curves[series{rewards, ""}]; c != nil {
		say(c.width > 1, "Each point of a curve joins %.0f batches.", c.width)
	}
	return notes
}

func (h *history) tiles() (tiles []tile) {
	if n := len(h.heldOut); n > 0 {
		first, last := h.heldOut[0], h.heldOut[n-1]
		t := tile{"Held-out reward", fmt.Sprintf("%.3f", last.Reward), fmt.Sprintf("version %d, on %d tasks", last.Version, last.Tasks)}
		means, tasks := runfolder.CommonMeans(first, last)
		if n > 1 && tasks > 0 {
			t.Value, t.Detail = fmt.Sprintf("%.3f → %.3f", means[0], means[1]), fmt.Sprintf("version %d to %d, on %d tasks", first.Version, last.Version, tasks)
		}
		tiles = append(tiles, t)
		if n > 1 && first.Score != nil && last.Score != nil {
			tiles = append(tiles, tile{"Held-out " + builtInScore, fmt.Sprintf("%.3f → %.3f", *first.Score, *last.Score), "by " + h.scorer()})
		}
	}
	if h.total.Groups == 0 {
		return tiles
	}
	reward := tile{"Reward", fmt.Sprintf("%.3f", h.total.Reward), "the mean of all batches, by " + h.rewarder()}
	if h.trained && h.first.Batch != h.last.Batch {
		reward = tile{"Training reward", fmt.Sprintf("%.3f → %.3f", h.first.Reward, h.last.Reward), fmt.Sprintf("batch %d to %d", h.first.Batch, h.last.Batch)}
	}
	tiles = append(tiles, reward,
		tile{"Trajectories", progress.Short(int64(h.total.Trajectories)), progress.Count(h.total.Groups, "group", "groups") + " in " + progress.Count(h.total.Batch, "batch", "batches")})
	if h.total.CompletionTokens > 0 {
		tiles = append(tiles, tile{"Tokens sampled", progress.Short(h.total.CompletionTokens), "from " + progress.Short(h.total.PromptTokens) + " in prompts"})
	}
	if seconds := h.time(); seconds > 0 {
		tiles = append(tiles, tile{"Time", duration(seconds), fmt.Sprintf("up to the last batch's commit; %.1f steps a second", float64(h.total.Steps)/seconds)})
	}
	return tiles
}

// scorer says what gives the built-in score.
func (h *history) scorer() string {
	if h.total.Questions == 0 {
		return "the environment"
	}
	return strings.Replace(h.run.Metadata().Reward, "em", "exact match", 1)
}

// rewarder says what gives the reward.
func (h *history) rewarder() string {
	m, by := h.run.Metadata(), h.scorer()
	if m.Function != "" {
		by = "the reward function"
	}
	if m.Terms != "" {
		by += ", with terms"
	}
	return by
}

// runsTable sets the runs' tiles side by side.
func runsTable(runs []*history) table {
	header := []string{"run"}
	for _, h := range runs {
		for _, t := range h.tiles() {
			if !slices.Contains(header, t.Label) {
				header = append(header, t.Label)
			}
		}
	}
	rows := [][]string{header}
	for _, h := range runs {
		cells := make([]string, len(header))
		cells[0] = h.name
		for _, t := range h.tiles() {
			cells[slices.Index(header, t.Label)] = t.Value
		}
		rows = append(rows, cells)
	}
	return table{Rows: rows}
}

func failuresTables(runs []*history) (tables []table) {
	for _, h := range runs {
		t := table{Title: fmt.Sprintf("Tasks that failed in %s: %d of %d", h.name, len(h.failures), h.failed), Rows: [][]string{{"place", "task", "reason"}}}
		for _, a := range h.failures {
			t.Rows = append(t.Rows, []string{fmt.Sprint(a.Place), fmt.Sprintf("%.200s", a.TaskID), fmt.Sprintf("%.1000s", a.Reason)})
		}
		if h.failed > 0 {
			tables = append(tables, t)
		}
	}
	return tables
}

// shownSettings returns those that a resume must keep, and others that shape the
// results. It leaves out servers' addresses, as a report is passed around.
func shownSettings(h *history) settings.List {
	c := &h.run.Config
	shown := append(c.Fixed(settings.Run), c.Settings().In("tasks", "env", "web.backend")...)
	if h.trained {
		shown = slices.Concat(shown, c.Fixed(settings.Train),
			c.Settings().In("train.batches", "train.stages", "train.placement", "train.refill", "trainer", "eval.temperature", "eval.repeats", "eval.limit"))
	}
	return shown.Where(func(s settings.Setting) bool { return s.Kind() != settings.Address })
}

func settingsTable(runs []*history) table {
	t := table{Title: "Settings", Rows: [][]string{{"setting"}}, Folded: len(runs) == 1}
	if len(runs) > 1 {
		t.Title = "Settings that differ"
	}
	var names []string
	var values []map[string]string
	for _, h := range runs {
		v := shownSettings(h).Values()
		v["model"] = h.run.Metadata().Model
		t.Rows[0], values = append(t.Rows[0], h.name), append(values, v)
		names = slices.AppendSeq(names, maps.Keys(v))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		row := []string{name}
		for _, v := range values {
			row = append(row, fmt.Sprintf("%.500s", v[name]))
		}
		if len(runs) == 1 || slices.ContainsFunc(row[2:], func(cell string) bool { return cell != row[1] }) {
			t.Rows = append(t.Rows, row)
		}
	}
	return t
}

func duration(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d >= 2*time.Hour:
		return fmt.Sprintf("%.1f h", d.Hours())
	case d >= 2*time.Minute:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", seconds), ".0") + " s"
}
