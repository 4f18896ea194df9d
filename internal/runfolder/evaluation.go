package runfolder

import (
	"errors"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// Evaluation is one policy version's score on the held-out tasks, and a line of [EvalFile].
type Evaluation struct {
	Format  int `json:"format"`
	Version int `json:"version"`
	// Stage is the one whose own held-out tasks were scored, in a line of [StageEvalFile].
	Stage int `json:"stage,omitempty"`
	// Reward is the mean over the tasks that were scored, and StandardError its own.
	Reward        float64 `json:"reward"`
	StandardError float64 `json:"standard_error"`
	// Score and Terms are means as in [Metrics].
	Score     *float64           `json:"score,omitempty"`
	Terms     map[string]float64 `json:"terms,omitempty"`
	Tasks     int                `json:"tasks"`
	Questions int                `json:"questions"`
	// Failed tasks got no score, and are in none of the figures above.
	Failed  int     `json:"failed"`
	Seconds float64 `json:"seconds"`
	// Setup names the tasks and settings. Only lines with one setup compare.
	Setup string `json:"setup"`
	// Rewards has one for each task, or nil for one that failed. Older lines lack it.
	Rewards []*float64 `json:"rewards,omitempty"`
}

// CommonMeans returns the means of evaluations of one setup over the tasks that
// all of them scored, and the number of those. If one lacks Rewards, each gives its own mean.
func CommonMeans(all ...Evaluation) (means []float64, tasks int) {
	means = make([]float64, len(all))
	if slices.ContainsFunc(all, func(e Evaluation) bool { return e.Rewards == nil || len(e.Rewards) != len(all[0].Rewards) }) {
		for i, e := range all {
			means[i], tasks = e.Reward, e.Tasks
		}
		return means, tasks
	}
	for place := range all[0].Rewards {
		if slices.ContainsFunc(all, func(e Evaluation) bool { return e.Rewards[place] == nil }) {
			continue
		}
		tasks++
		for i, e := range all {
			means[i] += *e.Rewards[place]
		}
	}
	for i := range means {
		means[i] /= float64(max(1, tasks))
	}
	return means, tasks
}

// Evaluations returns those that the run has recorded in [EvalFile] or [StageEvalFile], and readies that for more.
func (r *Run) Evaluations(file string) (all []Evaluation, err error) {
	if err := jsonl.Repair(r.Path(file)); err != nil {
		return nil, err
	}
	for l, err := range jsonl.Lines(r.Path(file)) {
		if err != nil {
			return all, ignoreMissing(err)
		}
		var e Evaluation
		err := jsonl.DecodeAt(l, l.Text, format, &e)
		if errors.Is(err, jsonl.ErrNewer) {
			return nil, err
		}
		if err != nil || e.Format != format {
			return nil, fault.Inputf("%s is damaged; remove the line to evaluate that version again", l)
		}
		all = append(all, e)
	}
	return all, nil
}

// AddEvaluation records e.
func (r *Run) AddEvaluation(file string, e Evaluation) error {
	e.Format = format
	return jsonl.AppendRecord(r.Path(file), e)
}
