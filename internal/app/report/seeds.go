package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/seeds"
	"github.com/memroll/memroll/internal/app/eval/stats"
)

// setting is one run, or several that are seeds of each other.
type setting struct {
	name string
	runs []*history
}

// groupSeeds returns the runs by setting, and a hint if asSeeds would join more of them.
func groupSeeds(runs []*history, asSeeds bool) (settings []setting, hint string, err error) {
	var described []seeds.Run
	for _, h := range runs {
		run, err := seeds.Read(h.dir)
		if err != nil {
			return nil, "", err
		}
		described = append(described, run)
	}
	groups, err := seeds.Group(described, asSeeds)
	if err != nil {
		return nil, "", err
	}
	names := seeds.Names(groups, lo.Map(runs, func(h *history, _ int) string { return h.name }))
	for i, group := range groups {
		settings = append(settings, setting{names[i], lo.Map(group, func(run, _ int) *history { return runs[run] })})
	}
	fewer, err := seeds.Group(described, true)
	switch {
	case err == nil && len(fewer) < len(groups):
		hint = "Some runs differ only in their seed and in their tasks or starting model. If they are seeds of one setting, add --as-seeds."
	case asSeeds && len(groups) > 1:
		first, second := described[groups[0][0]], described[groups[1][0]]
		hint = fmt.Sprintf("These runs are of %d settings: %s and %s differ in %s.", len(groups), names[0], names[1], first.Difference(second))
	}
	return settings, hint, nil
}

func hasSeeds(settings []setting) bool {
	return slices.ContainsFunc(settings, func(s setting) bool { return len(s.runs) > 1 })
}

const seedsCaption = "The band is ± one standard deviation over seeds, and the thin lines are the seeds."

// addSeeds draws the mean of a setting's curves where every seed has a point, and each of them beside it.
func (c *chart) addSeeds(k key, s setting, curves [][][]float64) {
	values := map[float64][]float64{}
	for i, points := range curves {
		for _, p := range points {
			values[p[0]] = append(values[p[0]], p[1])
		}
		if len(points) > 0 {
			points = lo.Map(points, func(p []float64, _ int) []float64 { return p[:2] })
			c.Seeds = append(c.Seeds, line{key{s.runs[i].name, k.Color}, points})
		}
	}
	if len(values) == 0 {
		return
	}
	mean := line{k, [][]float64{}}
	for _, p := range curves[0] {
		if all := values[p[0]]; len(all) == len(curves) {
			y, deviation := stats.Spread(all)
			mean.Points = append(mean.Points, []float64{p[0], y, y - deviation, y + deviation})
		}
	}
	c.Lines = append(c.Lines, mean)
}

// Setting is the final reward of some runs that are seeds of each other.
type Setting struct {
	Name  string   `json:"name"`
	Runs  []string `json:"runs"`
	Seeds []int64  `json:"seeds"`
	// Version is the last at which any of them was scored on held-out tasks. It is
	// null if no run of the report was, and Reward is then the mean of all batches.
	Version *int         `json:"version"`
	Reward  *eval.Spread `json:"reward"`
}

func (s setting) final(heldOut bool) Setting {
	f := Setting{Name: s.name}
	for _, h := range s.runs {
		f.Runs, f.Seeds = append(f.Runs, h.dir), append(f.Seeds, h.run.Config.Seed)
		if last, ok := lo.Last(h.heldOut); ok && (f.Version == nil || last.Version > *f.Version) {
			f.Version = &last.Version
		}
	}
	batches := lo.Max(lo.Map(s.runs, func(h *history, _ int) int { return h.total.Batch }))
	f.Reward = eval.NewSpread(lo.Map(s.runs, func(h *history, _ int) *float64 {
		last, scored := lo.Last(h.heldOut)
		switch {
		case scored && last.Version == *f.Version:
			return &last.Reward
		case !heldOut && batches > 0 && h.total.Batch == batches:
			return &h.total.Reward
		}
		return nil
	}))
	return f
}

// comparison sets the settings' final rewards side by side.
type comparison struct {
	settings []Setting
	table    eval.Table
	notes    []string
}

func compareSeeds(settings []setting) (c comparison) {
	if !hasSeeds(settings) {
		return c
	}
	heldOut := lo.SomeBy(settings, func(s setting) bool { return len(s.setups()) > 0 })
	what := lo.Ternary(heldOut, "Final held-out reward", "Mean reward of all batches")
	c.table = eval.Table{
		Title: what + ": mean ± standard deviation over seeds",
		Cells: [][]string{{"setting", "n", "version", "reward", "seeds", "by seed", "against the first", "p"}},
	}
	for i, s := range settings {
		f := s.final(heldOut)
		c.settings = append(c.settings, f)
		c.notes = append(c.notes, s.notes(f)...)
		version, difference, p := "-", "-", "-"
		if f.Version != nil {
			version = fmt.Sprint(*f.Version)
		}
		if first := c.settings[0].Reward; i > 0 && first != nil && f.Reward != nil && min(first.N, f.Reward.N) > 1 {
			d, chance, varies := stats.Welch(f.Reward.Known(), first.Known())
			difference = fmt.Sprintf("%+.3f", d.Mean)
			if varies {
				difference, p = fmt.Sprintf("%s [%+.3f, %+.3f]", difference, d.Low, d.High), eval.Chance(chance)
				c.table.Title = what + ": mean ± standard deviation over seeds; a difference has Welch's 95% interval over seeds"
			}
		}
		seeds := strings.Join(lo.Map(f.Seeds, func(seed int64, _ int) string { return fmt.Sprint(seed) }), ", ")
		c.table.Cells = append(c.table.Cells, []string{s.name, f.Reward.Counted(len(s.runs)), version, f.Reward.Text(3, 1), seeds, f.Reward.Each(3, 1), difference, p})
	}
	c.table = c.table.Trimmed()
	if setupsDiffer(settings) {
		c.notes = append(c.notes, setupsNote)
	}
	return c
}

func (s setting) notes(f Setting) (notes []string) {
	for i, h := range s.runs {
		last, _ := lo.Last(h.heldOut)
		switch {
		case len(s.runs) == 1 || f.Reward == nil:
		case f.Reward.Values[i] == nil:
			notes = append(notes, fmt.Sprintf("%s has not come as far as the other seeds. The table's mean leaves it out, and a mean curve ends where it does.", h.name))
		case last.Failed > 0:
			notes = append(notes, fmt.Sprintf("%s: held-out tasks that failed, and are not in its final reward: %d.", h.name, last.Failed))
		}
	}
	// A setup ends with a digest of the settings, which holds the seed.
	tasks := lo.UniqBy(s.setups(), func(setup string) string { return strings.Split(setup, ", settings ")[0] })
	if len(tasks) > 1 {
		notes = append(notes, s.name+": its seeds were not scored on the same tasks in the same way, so the spread includes that. rollout eval --as-seeds scores them alike.")
	}
	return notes
}

// setups are those of the runs' held-out scores.
func (s setting) setups() []string {
	return lo.FilterMap(s.runs, func(h *history, _ int) (string, bool) {
		last, ok := lo.Last(h.heldOut)
		return last.Setup, ok
	})
}

const setupsNote = "These runs' held-out scores were taken on different tasks or under different settings, so a gap between them may not come from training."

// setupsDiffer reports whether two settings share no setup.
func setupsDiffer(settings []setting) bool {
	scored := lo.Filter(settings, func(s setting, _ int) bool { return len(s.setups()) > 0 })
	return slices.ContainsFunc(scored, func(s setting) bool { return !lo.Some(s.setups(), scored[0].setups()) })
}
