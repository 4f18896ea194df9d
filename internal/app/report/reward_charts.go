package report

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/runfolder"
)

// builtInScore names the line beside a reward that terms or a function have made another.
const builtInScore = "built-in score"

// mostTerms have a chart. A function may name any number of them.
const mostTerms = 32

// termNames returns the names of the reward's terms in order, whether of batches or of held-out tasks.
func termNames(runs []*history) []string {
	names := map[string]bool{}
	for _, h := range runs {
		maps.Copy(names, h.terms)
	}
	return slices.Sorted(maps.Keys(names))
}

// rewardCharts has the reward and the built-in score, held out and in training.
func rewardCharts(settings []setting) []chart {
	reward := heldOutChart(settings, heldOutPoint)
	reward.Title, reward.Top = "Held-out reward", 1
	if !hasSeeds(settings) || slices.ContainsFunc(settings, func(s setting) bool { return len(s.runs) == 1 }) {
		reward.Caption += lo.Ternary(hasSeeds(settings), " A single run's", " The") + " band is ±1.96 standard errors."
	}
	if slices.ContainsFunc(runsOf(settings), func(h *history) bool { return h.trained }) {
		reward.Empty = "No held-out score. grpo train scores the tasks that --eval-tasks names, before it trains and as it goes."
	}
	if !slices.ContainsFunc(runsOf(settings), func(h *history) bool { return h.scored }) {
		return append([]chart{reward}, draw(settings, rewards)...)
	}
	score := heldOutChart(settings, func(e runfolder.Evaluation) []float64 {
		return []float64{float64(e.Version), lo.FromPtrOr(e.Score, e.Reward)}
	})
	score.Title, score.Top = reward.Title+": "+builtInScore, 1
	if len(runsOf(settings)) == 1 && len(reward.Lines) == 1 {
		reward.Lines = []line{{key{"reward", 0}, reward.Lines[0].Points}, {key{builtInScore, 1}, score.Lines[0].Points}}
		score.Lines = nil
	}
	return append([]chart{reward, score}, draw(settings, rewards)...)
}

// termCharts gives each term its own, as their sizes have nothing in common.
func termCharts(settings []setting) (charts []chart) {
	names := termNames(runsOf(settings))
	for _, name := range names[:min(len(names), mostTerms)] {
		having := slices.Clone(settings)
		for i, s := range having { // the others keep their places, and so their colours
			if !slices.ContainsFunc(s.runs, func(h *history) bool { return h.terms[name] }) {
				having[i].runs = nil
			}
		}
		heldOut := heldOutChart(having, func(e runfolder.Evaluation) []float64 { return []float64{float64(e.Version), e.Terms[name]} })
		heldOut.Title = "Held-out term: " + name
		charts = append(charts, heldOut, compared(having, terms, name))
	}
	return charts
}

func heldOutChart(settings []setting, point func(runfolder.Evaluation) []float64) chart {
	c := chart{Unit: "mean reward", X: "policy version (batches trained on)", Caption: "On tasks that were never trained on."}
	most := lo.Max(lo.Map(runsOf(settings), func(h *history, _ int) int { return len(h.heldOut) }))
	every := (most + mostPoints - 1) / mostPoints
	if every > 1 {
		c.Caption += " Not every evaluation is drawn."
	}
	c.addSettings(settings, func(_ setting, h *history) (points [][]float64) {
		for n, e := range h.heldOut {
			if n%every == 0 || n == len(h.heldOut)-1 {
				points = append(points, point(e))
			}
		}
		return points
	})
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
