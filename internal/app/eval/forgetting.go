package eval

import (
	"cmp"
	"slices"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// ForgettingFile is in an evaluation's folder if its tasks label withdrawn values.
const ForgettingFile = "forgetting.jsonl"

// Withdrawal is a line of forgetting.jsonl: what became of one withdrawn value in one attempt.
type Withdrawal struct {
	Format  int    `json:"format"`
	System  string `json:"system"`
	Dataset string `json:"dataset"`
	TaskID  string `json:"task_id"`
	Repeat  int    `json:"repeat"`
	Seed    *int64 `json:"seed,omitempty"`
	// Value is its first spelling.
	Value string `json:"value"`
	// Kept says that the memory held it when the reading ended or after the last answer,
	// and Said that any of the task's answers has it. Each is null if it could not be measured.
	Kept *bool `json:"kept"`
	Said *bool `json:"said"`
}

// Forgetting is over the tasks that label withdrawn values.
type Forgetting struct {
	// Withdrawn counts the values, of which Kept and Said are shares.
	Withdrawn int  `json:"withdrawn"`
	Kept      Rate `json:"kept"`
	Said      Rate `json:"said"`
	// OtherAccuracy is on those tasks' answerable questions that ask for no such
	// value. Without it, a system that stores nothing would look best.
	OtherAccuracy Rate `json:"other_accuracy"`
}

// Rate is a share, whose value is null if it was not measured.
type Rate struct {
	Value    *float64 `json:"value"`
	Interval *Range   `json:"interval"`
	Seeds    *Spread  `json:"seeds,omitempty"`
}

// found says of each of t's withdrawn values whether any of the texts has it.
func found(t task.Task, texts []string) []bool {
	has := make([]bool, len(t.Withdrawn))
	for _, i := range reward.NewWithdrawn(t.Withdrawn).In(texts...) {
		has[i] = true
	}
	return has
}

// gradeForgetting adds to a graded attempt an outcome for each withdrawn value.
// m is its memory, or nil if no question was answered.
func (j *job) gradeForgetting(done *attempt, m *Memory) {
	if len(j.task.Withdrawn) == 0 {
		return
	}
	asksForOne := map[string]bool{}
	for _, w := range j.task.Withdrawn {
		for _, id := range w.Questions {
			asksForOne[id] = true
		}
	}
	var predictions []string
	for i := range done.outcomes {
		o := &done.outcomes[i]
		o.other = !asksForOne[o.QuestionID] && !o.Unanswerable
		predictions = append(predictions, o.Prediction)
	}
	said, first := found(j.task, predictions), done.outcomes[0]
	last := cmp.Or(j.answers[len(j.answers)-1], &Answer{})
	done.unlisted = m != nil && (m.Unlisted || j.foundWhatWasNotListed(m))
	for i, w := range j.task.Withdrawn {
		line := &Withdrawal{
			Format: format, System: first.System, Dataset: first.Dataset, TaskID: first.TaskID,
			Repeat: first.Repeat, Seed: first.Seed, Value: w.Values[0],
		}
		if m != nil && !done.unlisted && i < len(m.Kept) {
			line.Kept = new(m.Kept[i] || i < len(last.Kept) && last.Kept[i])
		}
		if !done.partial { // an answer that failed might have had it
			line.Said = &said[i]
		}
		at := position{j.set, j.place, i}
		done.withdrawn = append(done.withdrawn, &outcome{Result: Result{Repeat: j.repeat}, at: at, seed: first.seed, withdrawal: line})
	}
}

// foundWhatWasNotListed knows an outside system that gives an empty list for want of a true one.
func (j *job) foundWhatWasNotListed(m *Memory) bool {
	return m.Units == 0 && m.Trace == nil && slices.ContainsFunc(j.answers, func(a *Answer) bool { return a != nil && len(a.Units) > 0 })
}

// forgetting is nil if none of the tasks has a label. answers are those of all of their questions.
func (t tally) forgetting(tasks [][]attempt, answers []*outcome) *Forgetting {
	var values []*outcome
	unlisted := false
	for _, a := range slices.Concat(tasks...) {
		values, unlisted = append(values, a.withdrawn...), unlisted || a.unlisted
	}
	if len(values) == 0 {
		return nil
	}
	f := &Forgetting{
		Withdrawn:     len(values) / t.repeats / len(t.row.seeds),
		Said:          t.rate(values, func(o *outcome) *float64 { return asScore(o.withdrawal.Said) }),
		OtherAccuracy: t.rate(slices.DeleteFunc(slices.Clone(answers), func(o *outcome) bool { return !o.other }), correctness),
	}
	if !unlisted { // or the rate would be that of the memories which happened to be empty
		f.Kept = t.rate(values, func(o *outcome) *float64 { return asScore(o.withdrawal.Kept) })
	}
	return f
}

func (t tally) rate(all []*outcome, of figure) Rate {
	r := Rate{Seeds: t.spread(all, of)}
	r.Value, r.Interval = t.estimate(all, reward.MetricEM, of)
	return r
}

func (e *evaluation) withdrawals() (lines []*Withdrawal) {
	for _, r := range e.rows {
		for _, a := range slices.Concat(slices.Concat(r.attempts...)...) {
			lines = append(lines, mapped(a.withdrawn, func(o *outcome) *Withdrawal { return o.withdrawal })...)
		}
	}
	return lines
}
